"""Triggers: immutable values that say when a schedule fires."""

from .base import BaseTrigger, Due
from .cron import CronTrigger
from .interval import IntervalTrigger
from .once import OnceTrigger
from .stored import from_json

__all__ = ["BaseTrigger", "CronTrigger", "Due", "IntervalTrigger", "OnceTrigger", "from_json"]
