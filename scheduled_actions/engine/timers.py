"""Rows that fall due. The dispatcher sleeps until the earliest, then hands the due ones to their timer."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db import connection
from django.db.models import QuerySet
from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.db import is_passing, transaction
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.schema import PrimaryQuerySet
from scheduled_actions.engine.storable import as_text

log = Logger(__name__)
LOOK_AGAIN = timedelta(seconds=30)

registry: list["Timer"] = []


@dataclass(frozen=True)
class Timer:
    """`handle` gets due rows, locked, and must move them on. It runs in the dispatcher, so it runs no user code."""

    rows: PrimaryQuerySet[Any]
    field: str
    handle: Callable[[list[Any]], None]
    batch: int = 250
    flag: str | None = None  # The field that says why a row could not be handled.
    feeds: str = ""  # A lane whose shifts should be up and connected by the time that a row falls due.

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
            if is_passing(error):
                raise
        # One bad row must not stop the others, so each gets a transaction of its own.
        ids = list(due.values_list("pk", flat=True)[: self.batch])
        for pk in ids:
            try:
                self._handle(due.filter(pk=pk))
            except Exception as error:
                if is_passing(error):
                    raise
                self._put_off(pk, error)
        return len(ids)

    def _handle(self, due: PrimaryQuerySet[Any]) -> int:
        with atomic() if connection.in_atomic_block else transaction():
            rows = list(due.locked(skip=True)[: self.batch])
            if rows:
                self.handle(rows)
        return len(rows)

    def _put_off(self, pk: int, error: Exception) -> None:
        model = self.rows.model
        log.event("timer.failed", "%s #%s cannot be read", model.__name__, pk, level=logging.ERROR, exc_info=error)
        flag = {self.flag: as_text(f"The stored row cannot be read: {error}")} if self.flag else {}
        model._base_manager.filter(pk=pk).update(**{self.field: clock.now() + LOOK_AGAIN}, **flag)


def register(timer: Timer) -> None:
    registry.append(timer)


def promote(jobs: list[Job]) -> None:
    for lane, group in queue.by_lane(sorted(jobs, key=lambda job: (job.due_at, job.pk))):
        queue.make_ready(lane.admit(group))


def expire(jobs: list[Job]) -> None:
    queue.discard(jobs, lanes.EXPIRED)


register(Timer(Job.objects.exclude(state=Job.State.RUNNING), "expires_at", expire))
register(Timer(Job.objects.defer("payload", "context"), "wake_at", promote, batch=500))
