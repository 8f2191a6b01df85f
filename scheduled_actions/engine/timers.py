"""Rows that fall due. The dispatcher sleeps until the earliest, then hands the due ones to their timer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet

from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Job

registry: list["Timer"] = []


@dataclass(frozen=True)
class Timer:
    """`handle` gets due rows, locked, and must move them on. It runs in the dispatcher, so it runs no user code."""

    rows: QuerySet[Any]
    field: str
    handle: Callable[[list[Any]], None]
    batch: int = 250
    feeds: str | None = None  # A lane whose shift should be up and connected by the time that a row falls due.

    def upcoming(self) -> QuerySet[Any]:
        return self.rows.filter(**{f"{self.field}__isnull": False}).order_by(self.field)

    def earliest(self) -> QuerySet[Any]:
        return self.upcoming().values_list(self.field, flat=True)[:1]

    def fire(self) -> int:
        """Handle one batch, skipping rows that others have locked, and return its size."""
        due = self.upcoming().filter(**{f"{self.field}__lte": clock.now()})
        with transaction():
            rows = list(due.select_for_update(skip_locked=True)[: self.batch])
            if rows:
                self.handle(rows)
        return len(rows)


def register(timer: Timer) -> None:
    registry.append(timer)


def promote(jobs: list[Job]) -> None:
    for lane, group in queue.by_lane(sorted(jobs, key=lambda job: (job.due_at, job.pk))):
        queue.make_ready(lane.admit(group))


def expire(jobs: list[Job]) -> None:
    queue.discard(jobs, lanes.EXPIRED)


register(Timer(Job.objects.exclude(state=Job.State.RUNNING), "expires_at", expire))
register(Timer(Job.objects.defer("payload", "context"), "wake_at", promote, batch=500))
