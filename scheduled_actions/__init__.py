"""Tasks, and actions on cron and interval triggers, with history, listeners, timeouts and cancelling."""

from scheduled_actions.batches import batch
from scheduled_actions.context import ExecutionContext
from scheduled_actions.declarations import action, command, shell
from scheduled_actions.definitions import Action, Concurrency, ExecutionFailed, ExecutionListener, InstanceDisabled
from scheduled_actions.engine import Retry
from scheduled_actions.queues import queue
from scheduled_actions.tasks.definition import Task, task
from scheduled_actions.triggers import CronTrigger, IntervalTrigger, OnceTrigger

__all__ = [
    "Action",
    "Concurrency",
    "CronTrigger",
    "ExecutionContext",
    "ExecutionFailed",
    "ExecutionListener",
    "InstanceDisabled",
    "IntervalTrigger",
    "OnceTrigger",
    "Retry",
    "Task",
    "action",
    "batch",
    "command",
    "queue",
    "shell",
    "task",
]
