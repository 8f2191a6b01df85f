"""What an action and its listeners are handed."""

import math
from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.utils.timezone import get_default_timezone

from logging_json import Logger
from scheduled_actions.triggers.options import to_zone

if TYPE_CHECKING:
    from scheduled_actions.models import ActionInstance, Execution
    from scheduled_actions.running.journal import Journal
    from scheduled_actions.running.order import Order


class ExecutionContext:
    """One try of one execution."""

    def __init__(
        self, order: "Order", attempt: int, journal: "Journal", stopped: Callable[[], bool], *, offline: bool
    ) -> None:
        self.parameters: dict[str, Any] = order.parameters
        self.attempt = attempt
        self.offline = offline  # True under `drain` and `advance`.
        self._order, self._journal, self._stopped = order, journal, stopped

    @property
    def cancelled(self) -> bool:
        """True once this try has been told to stop. For threads and `finally` blocks; other code is interrupted."""
        return self._stopped()

    @cached_property
    def scheduled_for(self) -> datetime:
        """The slot that this run is for, in the trigger's zone; for an ad hoc run, when it fell due."""
        zone = to_zone(self._order.zone) if self._order.zone else get_default_timezone()
        return datetime.fromisoformat(self._order.slot).astimezone(zone)

    @cached_property
    def execution(self) -> "Execution":
        execution: Execution = apps.get_model("scheduled_actions.Execution").objects.get(pk=self._order.execution)
        return execution

    @cached_property
    def instance(self) -> "ActionInstance | None":
        """None if the instance has been deleted, or if a workflow called a plain function."""
        instances = apps.get_model("scheduled_actions.ActionInstance").objects
        instance: ActionInstance | None = instances.filter(pk=self._order.instance or 0).first()
        return instance

    @cached_property
    def log(self) -> Logger:
        """Writes to the JSON log, and keeps the lines on the execution."""
        return Logger(self._order.action.partition(":")[0] if self._order.instance else "scheduled_actions").tee(
            self._journal.write
        )

    def progress(self, done: float, total: float | None = None) -> None:
        """Show a progress bar in the admin. It is cheap enough to call for every item."""
        for name, number in (("done", done), ("total", 0 if total is None else total)):
            if not isinstance(number, int | float) or not math.isfinite(number) or number < 0:
                raise ValueError(f"{name} must be a number from 0 up, not {number!r:.60}.")
        self._journal.progress(done, total)
