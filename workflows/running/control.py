"""An operator's verbs."""

from collections.abc import Callable
from typing import Any

from django.db.models import QuerySet
from django.db.transaction import on_commit

from scheduled_actions.engine import bulk, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Job
from workflows.events import channel
from workflows.models import QueuedEvent, WorkUnit
from workflows.running import awaited
from workflows.running.changes import Changes

Status = WorkUnit.Status


def cancel(units: QuerySet[WorkUnit]) -> int:
    return _in_batches(units, WorkUnit.OPEN, _cancel)


def retry(units: QuerySet[WorkUnit]) -> int:
    return _in_batches(units, [Status.FAILED], _retry)


def _cancel(units: list[WorkUnit]) -> None:
    changes = Changes()
    for unit in units:
        changes.cancel(unit)
        # An event that this unit alone took, and that its step never handled, is as if it had come after the cancel.
        if unit.status == Status.RUNNING and not unit.error and (event := unit.received) and "number" in event:
            changes.insert(QueuedEvent, QueuedEvent.row_of(event))
            changes.post({"channel": channel(event["type"], event["key"])})
    changes.send()
    on_commit(changes.log, robust=True)
    # A step that holds its job's lock is about to find that the unit has moved on, and ends the job itself.
    jobs = Job.objects.filter(ref__in=[unit.job_ref for unit in units]).locked(skip=True)
    bulk.delete(Job.objects.filter(pk__in=list(jobs.values_list("pk", flat=True))))
    awaited.abandon([branch for unit in units for branch in unit.branches])


def _retry(units: list[WorkUnit]) -> None:
    changes = Changes()
    for unit in units:
        changes.retry(unit)
    changes.send()


def _in_batches(units: QuerySet[WorkUnit], statuses: Any, change: Callable[[list[WorkUnit]], None]) -> int:
    count, ids = 0, sorted(units.filter(status__in=statuses).order_by().values_list("pk", flat=True))
    for first in range(0, len(ids), queue.BATCH):
        with transaction():
            batch = WorkUnit.objects.filter(pk__in=ids[first : first + queue.BATCH]).defer("state").order_by("pk")
            if locked := [unit for unit in batch.locked() if unit.status in statuses]:
                change(locked)
        count += len(locked)
    return count
