"""Finds out which of the work that paused units await has ended."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from logging_json import Logger
from scheduled_actions.engine import CodeMissing, Ending, Job, clock, lanes, storable
from workflows import inbox
from workflows.events import ENDED, Stored
from workflows.running.awaited import rows_of

log = Logger("workflows")
DELETED = Ending(False, "deleted", None, "")


def find(branches: Iterable[Stored]) -> dict[str, Stored]:
    """Return an event for each of these branches whose work has ended, by that work's job ref."""
    wanted: dict[str, dict[int, str]] = defaultdict(dict)  # Job refs, by model and primary key.
    for branch in branches:
        if branch["type"] == ENDED:
            wanted[branch["model"]][branch["pk"]] = branch["key"]
    events = {}
    for label, refs in wanted.items():
        try:
            rows = rows_of(label).in_bulk(refs)
        except CodeMissing as error:
            _leave_to_other_clusters(set(refs.values()), error)
            continue
        for pk, ref in refs.items():
            if ending := rows[pk].ending() if pk in rows else DELETED:
                # A failed unit has no `ended_at`, since it may be retried.
                at = getattr(rows.get(pk), "ended_at", None) or getattr(rows.get(pk), "changed_at", None)
                events[ref] = {
                    "type": ENDED,
                    "key": ref,
                    "data": storable.as_json(ending.result),
                    "at": (at or clock.now()).timestamp(),
                    "succeeded": ending.succeeded,
                    "status": ending.status,
                    "error": ending.error,
                }
                if ending.present:  # The result is not JSON, so the step will read it from this row.
                    events[ref]["data_in"] = [label, pk]
    return events


def _leave_to_other_clusters(refs: set[str], error: CodeMissing) -> None:
    """Post the ends again for later, when a cluster that has the model may match them.

    Work that still has a job has not ended, and will post its own message when it does.
    """
    if ended := refs - set(Job.objects.filter(ref__in=refs).values_list("ref", flat=True)):
        log.event(
            "code.missing", "Leaving the end of %s to other clusters: %s", min(ended), error, level=logging.WARNING
        )
        inbox.post(*map(inbox.end_payload, ended), due_at=(clock.now() + lanes.POSTPONE_BY).timestamp())
