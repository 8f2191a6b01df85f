"""Waits for an execution, a poll or another unit."""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.apps import apps

from scheduled_actions.engine import chores, clock, queue
from scheduled_actions.engine.awaitable import Ending
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.storable import as_json
from scheduled_actions.running import launching
from workflows.events import ENDED, Stored, channel
from workflows.models import Wait, WorkUnit
from workflows.models.work_unit import POLL
from workflows.pause import awaiting

GONE = Ending(False, "deleted", None, "")


def watch(branch: Stored, unit: WorkUnit) -> Stored:
    """Launch a branch's call if it has one, and ask to hear of the end. Return the branch as it is to be stored."""
    if "call" in branch:
        call = dict(branch["call"])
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
        rows: dict[int, Any] = {}
        with suppress(LookupError):  # Its app has been removed. An error here would stop all matching.
            rows = apps.get_model(label)._base_manager.in_bulk(refs)
        for pk, ref in refs.items():
            if ending := rows[pk].ending() if pk in rows else GONE:
                events[ref] = {
                    "type": ENDED,
                    "key": ref,
                    "data": as_json(ending.result),
                    "at": (getattr(rows.get(pk), "ended_at", None) or clock.now()).timestamp(),
                    "succeeded": ending.succeeded,
                    "status": ending.status,
                    "error": ending.error,
                }
    return events


def abandon(branches: Iterable[Stored]) -> None:
    """Cancel the calls and polls of these branches, whose waits are deleted, unless another unit waits for them."""
    refs = {
        channel(ENDED, each["key"]): each["key"] for each in branches if "call" in each or each.get("model") == POLL
    }
    if not refs:
        return
    shared = set(Wait.objects.filter(channel__in=refs).values_list("channel", flat=True))
    jobs = Job.objects.filter(ref__in=[ref for number, ref in refs.items() if number not in shared])
    free = list(jobs.locked(skip=True).values_list("pk", flat=True))
    queue.cancel(Job.objects.filter(pk__in=free))
    # A poll's job is locked for as long as its callback runs, which is too long to wait here.
    if busy := list(jobs.exclude(pk__in=free).values_list("ref", flat=True)):
        chores.later(queue.cancel_refs, refs=busy)  # type: ignore[arg-type]
