"""Actions on cron and interval triggers, with history, listeners, timeouts and cancelling."""

from scheduled_actions.context import ExecutionContext
from scheduled_actions.declarations import action, command, shell
from scheduled_actions.definitions import Action, Concurrency, ExecutionListener, InstanceDisabled
from scheduled_actions.engine.retry import Retry
from scheduled_actions.triggers import CronTrigger, IntervalTrigger, OnceTrigger

__all__ = [
    "Action",
    "Concurrency",
    "CronTrigger",
    "ExecutionContext",
    "ExecutionListener",
    "InstanceDisabled",
    "IntervalTrigger",
    "OnceTrigger",
    "Retry",
    "action",
    "command",
    "shell",
]
