"""Cancels the calls and polls that no unit waits for any more."""

from collections.abc import Iterable
from typing import Any

from scheduled_actions.engine import CodeMissing, Job, db, internal_jobs, queue, registry
from workflows.events import ENDED, Stored, channel
from workflows.models import Wait
from workflows.models.work_unit import POLL


def abandon(branches: Iterable[Stored]) -> None:
    """Cancel these branches' calls and polls, unless another unit waits for them. Delete their `Wait` rows first."""
    if not (refs := [each["key"] for each in branches if "call" in each or each.get("model") == POLL]):
        return
    jobs = Job.objects.filter(ref__in=refs)
    free = _cancel_unwanted(jobs.filter(lane__in=list(registry.lanes)).locked(skip=True))
    # A poll's job is locked for as long as its callback runs, which is too long to wait here.
    if busy := list(jobs.exclude(pk__in=free).values_list("ref", flat=True)):
        internal_jobs.later(abandon_when_free, refs=busy)


@registry.internal_job("cancel-abandoned-work")
def abandon_when_free(refs: list[str]) -> None:
    with db.transaction():
        jobs = Job.objects.filter(ref__in=refs)
        if jobs.exclude(lane__in=list(registry.lanes)).exists():
            raise CodeMissing("This cluster lacks the app that could record the end of this work.")
        _cancel_unwanted(jobs.order_by("pk").locked())


def _cancel_unwanted(locked: Any) -> list[int]:
    """Return the ids of all these jobs, cancelled or not."""
    jobs = {channel(ENDED, ref): pk for pk, ref in locked.values_list("pk", "ref")}
    # A unit that begins to wait for a job locks it, so waits that are read after our lock include every such unit.
    shared = set(Wait.objects.filter(channel__in=jobs).values_list("channel", flat=True))
    queue.cancel(Job.objects.filter(pk__in=[pk for number, pk in jobs.items() if number not in shared]))
    return list(jobs.values())
