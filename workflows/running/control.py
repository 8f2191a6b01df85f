"""Cancels, retries and restarts units."""

from collections.abc import Callable
from functools import partial
from typing import Any

from django.db.models import QuerySet
from django.db.transaction import on_commit

from scheduled_actions.engine import Job, bulk, db, queue, storable
from workflows.events import channel
from workflows.models import QueuedEvent, WorkUnit
from workflows.running.abandoning import abandon
from workflows.running.changes import Changes

Status = WorkUnit.Status
Suits = Callable[[WorkUnit], object]


def cancel(units: QuerySet[WorkUnit]) -> int:
    return _in_batches(units, WorkUnit.OPEN, _cancel)


def retry(units: QuerySet[WorkUnit], data: Any, without_event: bool) -> int:
    if data is ... and not without_event:
        return _change_each(units, [Status.FAILED], partial(Changes.retry, correction={}))
    if data is not ... and without_event:
        raise ValueError("data and without_event cannot both be given.")
    correction = {} if without_event else {"data": storable.check_json(data, "data")}
    change = Changes.wait_again if without_event else partial(Changes.retry, correction=correction)
    return _change_each(units, [Status.FAILED], change, lambda unit: unit.failed_event)


def restart(units: QuerySet[WorkUnit]) -> int:
    return _change_each(units, WorkUnit.ENDED, Changes.restart)


def _cancel(units: list[WorkUnit]) -> None:
    changes = Changes()
    for unit in units:
        changes.cancel(unit)
        # An event has a `number` if this unit alone took it. If its step has not run, queue it for another unit.
        if unit.status == Status.RUNNING and not unit.error and (event := unit.received) and "number" in event:
            changes.writes.insert(QueuedEvent, QueuedEvent.row_of(event))
            changes.post({"channel": channel(event["type"], event["key"])})
    changes.write()
    on_commit(changes.log, robust=True)
    # A step locks its job and then its unit, so waiting for a job here could deadlock. The worker that holds a skipped
    # job will find that the unit has changed, and end the job itself.
    jobs = Job.objects.filter(ref__in=[unit.job_ref for unit in units]).locked(skip=True)
    bulk.delete(Job.objects.filter(pk__in=list(jobs.values_list("pk", flat=True))))
    abandon([branch for unit in units for branch in unit.branches])


def _change_each(
    units: QuerySet[WorkUnit], statuses: Any, change: Callable[[Changes, WorkUnit], None], suits: Suits = bool
) -> int:
    def change_all(batch: list[WorkUnit]) -> None:
        changes = Changes()
        for unit in batch:
            change(changes, unit)
        changes.write()

    return _in_batches(units, statuses, change_all, suits)


def _in_batches(
    units: QuerySet[WorkUnit], statuses: Any, change: Callable[[list[WorkUnit]], None], suits: Suits = bool
) -> int:
    count, ids = 0, sorted(units.filter(status__in=statuses).order_by().values_list("pk", flat=True))
    for first in range(0, len(ids), queue.BATCH):
        with db.transaction():
            batch = WorkUnit.objects.filter(pk__in=ids[first : first + queue.BATCH]).defer("state").order_by("pk")
            if locked := [unit for unit in batch.locked() if unit.status in statuses and suits(unit)]:
                change(locked)
        count += len(locked)
    return count
