"""Cron expressions, in the Unix and Quartz dialects."""

from .trigger import CronTrigger

__all__ = ["CronTrigger"]
