"""The workloads. Each takes an adapter and a size, checks that the work was done, and returns its figures."""

from benchmarks.workloads.alone import idle, limited, overtaking, shapes, steady
from benchmarks.workloads.logs import logging, silent
from benchmarks.workloads.measuring import wipe
from benchmarks.workloads.queues import cron, enqueue, latency, noop, pulls, updates
from benchmarks.workloads.units import crowded, workflows

__all__ = [
    "cron",
    "crowded",
    "enqueue",
    "idle",
    "latency",
    "limited",
    "logging",
    "noop",
    "overtaking",
    "pulls",
    "shapes",
    "silent",
    "steady",
    "updates",
    "wipe",
    "workflows",
]
