"""Waits for an execution, a poll or another unit."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from django.apps import apps

from logging_json import Logger
from scheduled_actions.engine import chores, clock, lanes, queue
from scheduled_actions.engine.awaitable import Ending
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import CodeMissing
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.storable import as_json
from scheduled_actions.engine.timers import LOOK_AGAIN
from scheduled_actions.running import launching
from workflows.events import ENDED, Stored, channel
from workflows.models import Wait, WorkUnit
from workflows.models.work_unit import POLL
from workflows.pause import awaiting
from workflows.running import mail

log = Logger("workflows")
GONE = Ending(False, "deleted", None, "")


def watch(branch: Stored, unit: WorkUnit) -> Stored:
    """Launch a branch's call if it has one, and ask to hear of the end. Return the branch as it is to be stored."""
    if "call" in branch:
        call = branch["call"] | {"handled": "on_failure" in branch}
        branch = branch | awaiting(launching.call(call.pop("path"), json.loads(call.pop("keywords")), **call))
    if branch["key"] == unit.job_ref:
        raise ValueError("A unit cannot wait for itself.")
    if branch["model"] == WorkUnit._meta.label_lower:
        WorkUnit.objects.filter(pk=branch["pk"]).update(watched=True)
    else:
        queue.watch(branch["key"])
    return branch


def ends(branches: Iterable[Stored]) -> dict[str, Stored]:
    """Return an event, by its key, for each of these branches whose work has ended."""
    wanted: dict[str, dict[int, str]] = defaultdict(dict)
    for branch in branches:
        if branch["type"] == ENDED:
            wanted[branch["model"]][branch["pk"]] = branch["key"]
    events = {}
    for label, refs in wanted.items():
        try:
            rows = _rows_of(label).in_bulk(refs)
        except CodeMissing as error:
            _leave_to_others(set(refs.values()), error)
            continue
        for pk, ref in refs.items():
            if ending := rows[pk].ending() if pk in rows else GONE:
                # A failed unit has no `ended_at`, since it may be retried.
                at = getattr(rows.get(pk), "ended_at", None) or getattr(rows.get(pk), "changed_at", None)
                events[ref] = {
                    "type": ENDED,
                    "key": ref,
                    "data": as_json(ending.result),
                    "at": (at or clock.now()).timestamp(),
                    "succeeded": ending.succeeded,
                    "status": ending.status,
                    "error": ending.error,
                } | ({"data_in": [label, pk]} if ending.present else {})
    return events


def result_of(event: Stored) -> Any:
    """Fetch a result that was left in its row."""
    label, pk = event["data_in"]
    if (row := _rows_of(label).filter(pk=pk).first()) is None:
        raise LookupError(f"The result of {event['key']} is gone: its row was pruned or deleted.")
    return row.ending().present()


def abandon(branches: Iterable[Stored]) -> None:
    """Cancel the calls and polls of these branches, whose waits are deleted, unless another unit waits for them."""
    if not (refs := [each["key"] for each in branches if "call" in each or each.get("model") == POLL]):
        return
    jobs = Job.objects.filter(ref__in=refs)
    free = _cancel_unwanted(jobs.filter(lane__in=list(lanes.registry)).locked(skip=True))
    # A poll's job is locked for as long as its callback runs, which is too long to wait here.
    if busy := list(jobs.exclude(pk__in=free).values_list("ref", flat=True)):
        chores.later(abandon_when_free, refs=busy)


def abandon_when_free(refs: list[str]) -> None:
    with transaction():
        jobs = Job.objects.filter(ref__in=refs)
        if jobs.exclude(lane__in=list(lanes.registry)).exists():
            raise CodeMissing("This cluster lacks the app that could record the end of this work.")
        _cancel_unwanted(jobs.order_by("pk").locked())


def _cancel_unwanted(locked: Any) -> list[int]:
    """Return the ids of all these jobs. A new waiter locks the job, so the waits are read after the lock."""
    jobs = {channel(ENDED, ref): pk for pk, ref in locked.values_list("pk", "ref")}
    shared = set(Wait.objects.filter(channel__in=jobs).values_list("channel", flat=True))
    queue.cancel(Job.objects.filter(pk__in=[pk for number, pk in jobs.items() if number not in shared]))
    return list(jobs.values())


def _rows_of(label: str) -> Any:
    try:
        return apps.get_model(label)._base_manager
    except LookupError:
        raise CodeMissing(f"The app of {label} is not installed.") from None


def _leave_to_others(refs: set[str], error: CodeMissing) -> None:
    """Work with a job is still going. How the rest ended is asked again later, perhaps of another cluster."""
    if ended := refs - set(Job.objects.filter(ref__in=refs).values_list("ref", flat=True)):
        log.event(
            "code.missing", "Leaving the end of %s to other clusters: %s", min(ended), error, level=logging.WARNING
        )
        mail.post(*map(mail.of_end, ended), due_at=(clock.now() + LOOK_AGAIN).timestamp())
