"""What an action and its listeners are handed."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.utils.timezone import get_default_timezone

from logging_json import Logger
from scheduled_actions.jobs import TASK
from scheduled_actions.tasks import arguments
from scheduled_actions.triggers.options import to_zone

if TYPE_CHECKING:
    from scheduled_actions.models import ActionInstance, Execution
    from scheduled_actions.running.execution_log import ExecutionLog
    from scheduled_actions.running.payload import ExecutionPayload


class ExecutionContext:
    """One try of one execution."""

    def __init__(
        self, payload: "ExecutionPayload", log: "ExecutionLog", stopped: Callable[[], bool], *, offline: bool
    ) -> None:
        is_task = self._is_task = payload.action.startswith(TASK)
        self.parameters: dict[str, Any] = arguments.decode_items(payload.parameters) if is_task else payload.parameters
        self.attempt = log.attempt
        self.offline = offline  # True under `drain` and `advance`.
        self._payload, self._log, self._stopped = payload, log, stopped

    @property
    def cancelled(self) -> bool:
        """True once this try has been told to stop. For threads and `finally` blocks; other code is interrupted."""
        return self._stopped()

    @cached_property
    def scheduled_for(self) -> datetime:
        """The slot that this run is for, in the trigger's zone; for an ad hoc run, when it fell due."""
        zone = to_zone(self._payload.zone) if self._payload.zone else get_default_timezone()
        return datetime.fromisoformat(self._payload.slot).astimezone(zone)

    @cached_property
    def execution(self) -> "Execution":
        execution: Execution = apps.get_model("scheduled_actions.Execution").objects.get(pk=self._log.execution)
        if self._is_task:
            execution._meta.get_field("instance").set_cached_value(execution, self.instance)
        return execution

    @cached_property
    def instance(self) -> "ActionInstance | None":
        """None if the instance has been deleted, or if a workflow called a plain function.

        A task has none either. It gets an unsaved one in its name, for receivers that were written for actions.
        """
        instances = apps.get_model("scheduled_actions.ActionInstance").objects
        if self._is_task:
            path, queue = self._payload.name, self._payload.queue
            return instances.model(name=path, action=path, queue=queue, priority=self._payload.priority)
        instance: ActionInstance | None = instances.filter(pk=self._payload.instance or 0).first()
        return instance

    @cached_property
    def log(self) -> Logger:
        """Writes to the JSON log, and keeps the lines on the execution."""
        return Logger(self._payload.action.partition(":")[0] if self._payload.instance else "scheduled_actions").tee(
            self._log.write
        )

    def progress(self, done: float, total: float | None = None) -> None:
        """Show a progress bar in the admin. It is cheap enough to call for every item."""
        for name, number in (("done", done), ("total", 0 if total is None else total)):
            if not isinstance(number, int | float) or not math.isfinite(number) or number < 0:
                raise ValueError(f"{name} must be a number from 0 up, not {number!r:.60}.")
        self._log.progress(done, total)
