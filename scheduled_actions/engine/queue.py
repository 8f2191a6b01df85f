"""The queue's verbs. Every change to a claimed job is fenced: it is made only while that claim holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.dispatch import Signal

from logging_json.context import dump_context
from scheduled_actions.engine import bulk, clock, lanes, sql, statements, waking
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import ClaimLost, Verdict
from scheduled_actions.engine.models import Job, JobQuerySet
from scheduled_actions.engine.statements import array, on_postgresql

BATCH = 500
UNCLAIMED = {"cluster": None, "shift": None, "claim": None}

watched_job_ended = Signal()  # Sent with `ref`, in the transaction that ends a job on which `watch` was called.


class Claimed(NamedTuple):
    """A job as the worker that claimed it sees it. Times are seconds on the engine's clock."""

    id: int
    claim: int
    queue: str
    code: str
    priority: int
    key: int | None
    ref: str | None
    payload: str
    context: str
    tries: int
    snoozes: int
    crashes: int
    verdict: int
    due_at: float


# Stands in where user code must be watched that no job asked for.
NO_JOB = Claimed._make([-1] + [0] * (len(Claimed._fields) - 1))


def enqueue(lane: str, rows: Sequence[bulk.Values], *, due_at: float | None = None, **shared: Any) -> list[int]:
    """Append jobs in the caller's transaction, and return their ids. It takes no lock.

    Jobs given a `due_at`, even a past one, wait for the dispatcher, which passes them through their lane's `admit`.
    """
    values = {"context": dump_context(), "lane": lane} | _timing(due_at) | shared
    values = {name: value for name, value in values.items() if not rows or name not in rows[0]}
    woken = lane if values["state"] == Job.State.READY else waking.DISPATCHER
    alone = len(rows) == 1 and on_postgresql()
    if alone and waking.can_notify_inline():
        return [bulk.insert_one(Job, values | rows[0], woken)]
    ids = [bulk.insert_one(Job, values | rows[0], None)] if alone else bulk.insert(Job, rows, **values)
    if ids:
        waking.wake(woken)
    return ids


def _timing(due_at: float | None) -> bulk.Values:
    if due_at is None:
        return {"state": int(Job.State.READY), "due_at": clock.now(), "wake_at": None}
    return {"state": int(Job.State.WAITING), "due_at": clock.at(due_at), "wake_at": clock.at(due_at)}


def make_ready(jobs: Sequence[Job], **changes: Any) -> None:
    """Let workers claim these locked jobs."""
    rows(jobs).update(state=Job.State.READY, wake_at=None, **UNCLAIMED, **changes)
    for lane in {changes.get("lane", job.lane) for job in jobs}:
        waking.wake(lane)


def hasten(jobs: JobQuerySet) -> int:
    """Make waiting jobs due now, and return how many there were."""
    now = clock.now()
    with transaction():
        ids = list(jobs.filter(wake_at__gt=now).locked(skip=True).values_list("pk", flat=True))
        waking.wake(waking.DISPATCHER)
        return _rows(ids).update(due_at=now, wake_at=now)


def fences(jobs: Sequence[Claimed]) -> dict[str, str]:
    """Return the values that `sql.FINISHED` takes."""
    return {"ids": array([job.id for job in jobs]), "claims": bulk.dumps({str(job.id): job.claim for job in jobs})}


def hold(job: Claimed) -> Job | None:
    """Lock a claimed job until the transaction ends. Return None if the claim is lost."""
    return Job.objects.filter(pk=job.id, claim=job.claim).only("lane", "cancelled").locked().first()


def finish(jobs: Sequence[Claimed]) -> set[int]:
    """Delete the jobs whose claims hold, and return their ids. Call it in the transaction that records their ends."""
    if on_postgresql():
        finished = dict(sql.finish(**fences(jobs)))
    else:
        claims = {job.id: job.claim for job in jobs}
        with transaction():
            found = _rows(claims).order_by("pk").locked().values_list("pk", "claim", "watched")
            finished = {pk: watched for pk, claim, watched in found if claim == claims[pk]}
            _delete(finished)
    for job in jobs:
        if finished.get(job.id):
            watched_job_ended.send(Job, ref=job.ref)
    return set(finished)


def finish_all(jobs: Sequence[Claimed], records: Sequence[bulk.Insertion], *, chain: bool = False) -> None:
    """Delete jobs that nobody watches and insert their records; or raise `ClaimLost`, which must undo the transaction.

    On PostgreSQL that is one round trip, which with `chain` also commits the transaction and begins another.
    """
    if on_postgresql():
        inserts = [call for insertion in records for call in insertion.calls()]
        statements.run_strictly(
            *inserts, sql.finish_all.given(**fences(jobs)), ending="COMMIT AND CHAIN" if chain else None
        )
        return
    with transaction():
        if len(finish(jobs)) < len(jobs):
            raise ClaimLost
        for insertion in records:
            insertion.run()


def still_held(jobs: Sequence[Claimed]) -> set[int]:
    """Return the ids of the jobs whose claims hold for now, without locking anything."""
    claims = {job.id: job.claim for job in jobs}
    return {pk for pk, claim in _rows(claims).values_list("pk", "claim") if claim == claims[pk]}


def requeue(job: Claimed, *twins: Claimed, due_at: float | None = None, **changes: Any) -> bool:
    """Put a claimed job back, and any of the same claim, with a clean crash record unless `changes` say otherwise.

    Return False if the claim is lost, or if the job was cancelled meanwhile, in which case it is discarded.
    """
    ours = _rows(each.id for each in (job, *twins)).filter(claim=job.claim)
    values = _timing(due_at) | UNCLAIMED | {"crashes": 0, "verdict": Verdict.NONE} | changes
    with transaction():
        if (count := ours.filter(cancelled=False).update(**values)) <= len(twins):
            discard(list(ours.locked()), lanes.CANCELLED)
        if count:
            waking.wake(changes.get("lane", waking.DISPATCHER) if due_at is None else waking.DISPATCHER)
        return count > 0


def release(jobs: Sequence[Claimed]) -> None:
    """Hand back jobs that were claimed and not begun, just as they were."""
    claims = {job.id: job.claim for job in jobs}
    with transaction():
        put_back([job for job in _rows(claims).order_by("pk").locked() if job.claim == claims[job.pk]])


def release_claim(claim: int) -> None:
    """Hand back whatever a claim took, when the worker never saw its answer."""
    with transaction():
        for lane, jobs in by_lane(Job.objects.running().filter(claim=claim).locked()):
            lane.never_begun(jobs)
            put_back(jobs)


def put_back(jobs: Sequence[Job], **changes: Any) -> None:
    """Take the claims off locked jobs, so that they are claimed again in their old places."""
    discard([job for job in jobs if job.cancelled], lanes.CANCELLED)
    make_ready([job for job in jobs if not job.cancelled], **changes)


def cancel(jobs: JobQuerySet) -> int:
    """Discard the jobs that wait, ask those that run to stop, and return how many there were of both."""
    count, last = 0, 0
    while ids := list(jobs.filter(pk__gt=last, cancelled=False).order_by("pk").values_list("pk", flat=True)[:BATCH]):
        with transaction():
            batch = list(_rows(ids).order_by("pk").locked())
            discard([job for job in batch if job.state != Job.State.RUNNING], lanes.CANCELLED)
            if running := [job.pk for job in batch if job.state == Job.State.RUNNING]:
                _rows(running).update(cancelled=True)
                waking.wake(waking.DISPATCHER)
        count, last = count + len(batch), ids[-1]
        if len(ids) < BATCH:
            break
    return count


def cancel_refs(refs: Sequence[str]) -> int:
    """Cancel the jobs of these rows."""
    return sum(cancel(Job.objects.filter(ref__in=refs[first : first + BATCH])) for first in range(0, len(refs), BATCH))


def discard(jobs: Sequence[Job], reason: str) -> None:
    """End locked jobs that will not run, and let their lanes record that."""
    _delete(job.pk for job in jobs)
    for lane, group in by_lane(jobs):
        lane.discarded(group, reason)
    for job in jobs:
        if job.watched:
            watched_job_ended.send(Job, ref=job.ref)


def watch(ref: str) -> bool:
    """Ask for `watched_job_ended` when the job of this row ends. Return False if it has ended already."""
    return Job.objects.filter(ref=ref).update(watched=True) > 0


def by_lane(jobs: Iterable[Job]) -> list[tuple["lanes.Lane", list[Job]]]:
    groups = defaultdict(list)
    for job in jobs:
        groups[job.lane].append(job)
    return [(lanes.named(name), group) for name, group in groups.items()]


def rows(jobs: Iterable[Job]) -> Any:
    return _rows(job.pk for job in jobs)


def _rows(ids: Iterable[int]) -> Any:
    return Job.objects.filter(pk__in=list(ids))


def _delete(ids: Iterable[int]) -> None:
    bulk.delete(_rows(ids))
