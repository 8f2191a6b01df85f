"""Says which batches a job is a member of, and counts its end in them.

`Job.batch` is a *key*. For a member of one batch, that is the batch's id. A job can also be in several: blocks nest,
and twins of different callers share one handler. Its key is then a negative digest, which `BatchLink` explains.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from scheduled_actions.engine import clock, storable
from scheduled_actions.engine.batch_tables import BatchLink, BatchTally, FailedMember
from scheduled_actions.engine.db import bulk
from scheduled_actions.engine.db.claims import ClaimedJob
from scheduled_actions.engine.jobs import waking
from scheduled_actions.engine.models import Job

PENDING, SUCCEEDED, FAILED, CANCELLED = COUNTS = ("pending", "succeeded", "failed", "cancelled")
SUM_EVERY = 0.1  # A cluster's tallies fall due together, so that a busy batch does not keep the dispatcher busy.
ERROR_LENGTH = 500

Caller = frozenset[int]  # The batches that one call was made in.
OUTSIDER: Caller = frozenset()


class End(NamedTuple):
    job: ClaimedJob | Job
    outcome: str
    error: str = ""


def key_for(callers: Collection[Caller]) -> int | None:
    """Return the key for jobs that these callers want, or None if none is in a batch."""
    inside = sorted({tuple(sorted(caller)) for caller in callers if caller})
    has_outsider = OUTSIDER in callers
    if not inside:
        return None
    if len(inside) == len(inside[0]) == 1 and not has_outsider:
        return inside[0][0]
    key = -(storable.digest(repr((inside, has_outsider)).encode()) % 2**62) - 1
    if not BatchLink.objects.filter(key=key).exists():  # Two transactions may both add them, which does no harm.
        links = [{"caller": number, "batch_id": pk} for number, caller in enumerate(inside) for pk in caller]
        bulk.insert(BatchLink, links, key=key, has_outsider=has_outsider)
    return key


def callers_of(keys: Collection[int | None]) -> set[Caller]:
    """Return all who want the jobs with these keys."""
    callers = {frozenset([key]) if key else OUTSIDER for key in keys if not key or key > 0}
    if digests := [key for key in keys if key and key < 0]:
        linked = defaultdict(set)
        for link in BatchLink.objects.filter(key__in=digests):
            linked[link.key, link.caller].add(link.batch_id)
            callers |= {OUTSIDER} if link.has_outsider else set()
        callers.update(map(frozenset, linked.values()))
    return callers


def batches_of(callers: Iterable[Caller]) -> frozenset[int]:
    return OUTSIDER.union(*callers)


def keys_of(batch: int) -> list[int]:
    """Return every key that a member of this batch may have."""
    return [batch, *BatchLink.objects.filter(batch_id=batch).values_list("key", flat=True).distinct()]


def tallies(changes: Mapping[int, Mapping[str, int]]) -> bulk.Insertion:
    """Return the insert that adds to the counts of batches, given by id."""
    due = math.ceil(clock.time() / SUM_EVERY) * SUM_EVERY if waking.wake_own_workers else clock.time()
    rows = [{"batch_id": pk} | {name: added.get(name, 0) for name in COUNTS} for pk, added in changes.items()]
    return bulk.Insertion(BatchTally, rows, {"due_at": clock.at(due)})


def records_of(ends: Iterable[End]) -> list[bulk.Insertion]:
    """Return the inserts that count these ends. They belong in the transaction that deletes the jobs."""
    batches: dict[int, frozenset[int]] = {}
    changes: dict[int, Counter[str]] = defaultdict(Counter)
    failed = []
    for job, outcome, error in ends:
        if job.batch and job.batch not in batches:
            batches[job.batch] = batches_of(callers_of([job.batch]))
        for pk in batches.get(job.batch or 0, ()):
            changes[pk].update({PENDING: -1, outcome: 1})
            if outcome == FAILED:
                line = storable.as_text(error.strip().partition("\n")[0][:ERROR_LENGTH])
                failed.append({"batch_id": pk, "job_id": job.id, "code": job.code, "ref": job.ref, "error": line})
    records = [tallies(changes)] if changes else []
    return [*records, bulk.Insertion(FailedMember, failed, {"ended_at": clock.now()})] if failed else records


def count_ends(jobs: Iterable[ClaimedJob | Job], outcome: str, error: str = "") -> None:
    """Count those of these deleted jobs that were members."""
    if ends := [End(job, outcome, error) for job in jobs if job.batch]:
        for record in records_of(ends):
            record.run()
