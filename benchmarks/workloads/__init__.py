"""The workloads. Each takes an adapter and a size, checks that the work was done, and returns its figures."""

from benchmarks.workloads.alone import crowding, idle, limited, overtaking, shapes, steady
from benchmarks.workloads.customers import accounts, neighbours, waiting_accounts
from benchmarks.workloads.endurance import held, pruning, scale, soak
from benchmarks.workloads.logs import logging, silent
from benchmarks.workloads.measuring import wipe
from benchmarks.workloads.queues import cron, enqueue, latency, noop, pulls, updates
from benchmarks.workloads.units import crowded, workflows

__all__ = [
    "accounts",
    "cron",
    "crowded",
    "crowding",
    "enqueue",
    "held",
    "idle",
    "latency",
    "limited",
    "logging",
    "neighbours",
    "noop",
    "overtaking",
    "pruning",
    "pulls",
    "scale",
    "shapes",
    "silent",
    "soak",
    "steady",
    "updates",
    "waiting_accounts",
    "wipe",
    "workflows",
]
