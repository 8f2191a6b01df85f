"""Rows that fall due. The dispatcher sleeps until the earliest, then hands the due ones to their timer."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar

from django.db import connection
from django.db.models import QuerySet
from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, registry
from scheduled_actions.engine.db import is_transient, transaction
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.jobs import queue
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.schema import PrimaryQuerySet
from scheduled_actions.engine.storable import as_text

log = Logger(__name__)
BATCHES_A_LEASE = 15  # The heartbeat waits for a batch, and the watchdog cuts one that takes half a lease.
FEWEST_ROWS = 10


@dataclass(eq=False)
class Timer:
    """`handle` gets due rows, locked, and must delete them or change their time, or it gets them again.

    It runs in the dispatcher, so it runs no user code.
    """

    rows: PrimaryQuerySet[Any]
    field: str
    handle: Callable[[list[Any]], None]
    batch: int = 250
    flag: str | None = None  # The field that says why a row could not be handled.
    feeds: str = ""  # A lane whose shifts should be up and connected by the time that a row falls due.
    can_be_overdue: ClassVar[bool] = True  # Whether a row's time says how long it has waited for this timer.

    def __post_init__(self) -> None:
        self._size = self.batch

    def upcoming(self) -> PrimaryQuerySet[Any]:
        return self.rows.filter(**{f"{self.field}__isnull": False}).order_by(self.field)

    def earliest(self) -> QuerySet[Any]:
        return self.upcoming().values_list(self.field, flat=True)[:1]

    def due_by(self, moment: datetime) -> PrimaryQuerySet[Any]:
        return self.upcoming().filter(**{f"{self.field}__lte": moment})

    def fire(self) -> int:
        """Handle one batch, skipping rows that others have locked, and return its size."""
        due = self.due_by(clock.now())
        try:
            return self._handle(due)
        except Exception as error:
            if is_transient(error):
                raise
        # One bad row must not stop the others, so each gets a transaction of its own.
        ids = list(due.values_list("pk", flat=True)[: self._size])
        for pk in ids:
            try:
                self._handle(due.filter(pk=pk))
            except Exception as error:
                if is_transient(error):
                    raise
                self._put_off(pk, error)
        return len(ids)

    def _handle(self, due: PrimaryQuerySet[Any]) -> int:
        with atomic() if connection.in_atomic_block else transaction():
            if rows := list(due.locked(skip=True)[: self._size]):
                began = time.monotonic()
                try:
                    self.handle(rows)
                finally:
                    self._resize(len(rows), time.monotonic() - began)
        return len(rows)

    def _resize(self, rows: int, seconds: float) -> None:
        """Take fewer rows at once while batches are slow, as when each row needs a query and the database is far."""
        if seconds > (allowed := conf().LEASE / BATCHES_A_LEASE):
            self._size = max(int(rows * allowed / seconds), FEWEST_ROWS)
        elif rows == self._size and seconds < allowed / 2:
            self._size = min(2 * rows, self.batch)

    def _put_off(self, pk: int, error: Exception) -> None:
        model = self.rows.model
        log.event("timer.failed", "%s #%s cannot be read", model.__name__, pk, level=logging.ERROR, exc_info=error)
        flag = {self.flag: as_text(f"The stored row cannot be read: {error}")} if self.flag else {}
        model._base_manager.filter(pk=pk).update(**{self.field: clock.now() + lanes.POSTPONE_BY}, **flag)


def promote(jobs: list[Job]) -> None:
    for lane, group in queue.by_lane(sorted(jobs, key=lambda job: (job.due_at, job.pk))):
        queue.make_ready(lane.admit(group))


def expire(jobs: list[Job]) -> None:
    queue.discard(jobs, lanes.EXPIRED)


registry.add_timers(Timer(Job.objects.exclude(state=Job.State.RUNNING), "expires_at", expire))
registry.add_timers(Timer(Job.objects.defer("payload", "context"), "wake_at", promote, batch=500))
