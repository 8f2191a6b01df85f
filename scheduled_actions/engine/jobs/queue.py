"""The queue's verbs. A worker's change to a job is made only while its claim on that job still holds."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.dispatch import Signal

from logging_json.context import dump_context
from scheduled_actions.engine import clock
from scheduled_actions.engine.db import backend, built_once, bulk, transaction
from scheduled_actions.engine.db.claims import ClaimedJob as ClaimedJob
from scheduled_actions.engine.errors import StopReason
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.jobs import members, waking
from scheduled_actions.engine.models import Job, JobQuerySet

BATCH = 500
UNCLAIMED = {"cluster": None, "shift": None, "claim": None}
# The reasons to discard a job that its batches count as a failure, with their errors.
FAILURES = {lanes.EXPIRED: "It expired.", lanes.FAILED: lanes.TOO_MANY_CRASHES}

watched_job_ended = Signal()  # Sent with `refs`, in the transaction that ends jobs on which `watch` was called.


# Stands in where user code must be watched that no job asked for.
NO_JOB = ClaimedJob._make([-1] + [0] * (len(ClaimedJob._fields) - 1))


def enqueue(lane: str, rows: Sequence[bulk.Values], *, due_at: float | None = None, **shared: Any) -> list[int]:
    """Append jobs in the caller's transaction, and return their ids. It takes no lock.

    Jobs given a `due_at`, even a past one, wait for the dispatcher, which passes them through their lane's `admit`.
    """
    values = {"context": dump_context(), "lane": lane} | _timing(due_at) | shared
    to_wake = lane if values["state"] == Job.State.READY else waking.DISPATCHER
    values = {name: value for name, value in values.items() if not rows or name not in rows[0]}
    if len(rows) != 1:
        ids = bulk.insert(Job, rows, **values)
    elif waking.can_notify_inline():
        return [backend().insert_one(Job, values | rows[0], notify=to_wake)]
    else:
        ids = [backend().insert_one(Job, values | rows[0])]
    if ids:
        waking.wake(to_wake)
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


def bring_forward(jobs: JobQuerySet) -> int:
    """Make waiting jobs due now, and return how many there were."""
    now = clock.now()
    with transaction():
        ids = list(jobs.filter(wake_at__gt=now).locked(skip=True).values_list("pk", flat=True))
        waking.wake(waking.DISPATCHER)
        return _rows(ids).update(due_at=now, wake_at=now)


def hold(job: ClaimedJob) -> Any:
    """Lock a claimed job until the transaction ends. Return its `lane` and `cancelled`, or None if it is lost."""
    return next(iter(_lock_if_claimed(job.id, job.claim)), None)


@built_once("lane", "cancelled")
def _lock_if_claimed(pk: int, claim: int) -> Any:
    return Job.objects.filter(pk=pk, claim=claim).locked()


def hold_many(jobs: Sequence[ClaimedJob]) -> dict[int, bool]:
    """Lock the jobs whose claims hold until the transaction ends, and say by id whether each is cancelled."""
    return backend().lock_claimed(Job.objects, jobs)


def finish(jobs: Sequence[ClaimedJob], outcome: str = members.SUCCEEDED, error: str = "") -> set[int]:
    """Delete the jobs whose claims hold, and return their ids. Call it in the transaction that records their ends.

    `outcome` and `error` are for the batches that they are members of.
    """
    finished = backend().finish(Job.objects, jobs)
    members.count_ends([job for job in jobs if job.batch and job.id in finished], outcome, error)
    if refs := [job.ref for job in jobs if finished.get(job.id)]:
        watched_job_ended.send(Job, refs=refs)
    return set(finished)


def finish_all(jobs: Sequence[ClaimedJob], records: Sequence[bulk.Insertion], *, chain: bool = False) -> None:
    """Delete jobs that nobody watches and insert their records; or raise `ClaimLost`, which must undo the transaction.

    On PostgreSQL that is one round trip, which with `chain` also commits the transaction and begins another.
    Other databases ignore `chain`. The records must include `members.records_of` the jobs that are in a batch.
    """
    backend().finish_all(Job.objects, jobs, records, chain)


def still_held(jobs: Sequence[ClaimedJob]) -> set[int]:
    """Return the ids of the jobs whose claims hold for now, without locking anything."""
    claims = {job.id: job.claim for job in jobs}
    return {pk for pk, claim in _rows(claims).values_list("pk", "claim") if claim == claims[pk]}


def requeue(job: ClaimedJob, *twins: ClaimedJob, **changes: Any) -> bool:
    """Put claimed jobs back with the same changes, as `requeue_many` does, and say whether any was put back."""
    return bool(requeue_many([(each, changes) for each in (job, *twins)]))


def requeue_many(changes: Sequence[tuple[ClaimedJob, bulk.Values]]) -> set[int]:
    """Put claimed jobs back, each with new values for some of its fields, and return the ids of those put back.

    Values are plain, never expressions. `due_at` is in seconds on the engine's clock; without it a job is ready at
    once. Its crash record is cleared unless its values say otherwise. A job whose claim is lost is left alone, and
    one that was cancelled meanwhile is discarded.
    """
    if not changes:
        return set()
    with transaction():
        is_cancelled = backend().lock_claimed(Job.objects, [job for job, _ in changes])
        if cancelled := [pk for pk in is_cancelled if is_cancelled[pk]]:
            discard(list(_rows(cancelled)), lanes.CANCELLED)
        requeued = [_requeued(job, **values) for job, values in changes if is_cancelled.get(job.id) is False]
        bulk.update(Job, requeued)
        for lane in {waking.DISPATCHER if row["wake_at"] else row.get("lane", waking.DISPATCHER) for row in requeued}:
            waking.wake(lane)
    return {row["id"] for row in requeued}


def _requeued(job: ClaimedJob, /, due_at: float | None = None, **values: Any) -> bulk.Values:
    return {"id": job.id, **_timing(due_at), **UNCLAIMED, "crashes": 0, "stop_reason": StopReason.NONE, **values}


def update_claimed(changes: Sequence[tuple[ClaimedJob, bulk.Values]]) -> set[int]:
    """Give plain values to fields of jobs that stay claimed, and return the ids of those changed.

    It waits for nobody: a job that another transaction has locked is left out, like one whose claim is lost.
    """
    if not changes:
        return set()
    with transaction():
        held = backend().lock_claimed(Job.objects, [job for job, _ in changes], skip=True)
        bulk.update(Job, [{"id": job.id, **values} for job, values in changes if job.id in held])
    return set(held)


def release(jobs: Sequence[ClaimedJob]) -> None:
    """Hand back jobs that were claimed and not begun, just as they were."""
    claims = {job.id: job.claim for job in jobs}
    with transaction():
        put_back([job for job in _rows(claims).order_by("pk").locked() if job.claim == claims[job.pk]])


def release_claim(claim: int) -> None:
    """Hand back whatever a claim took, when the worker never saw its answer."""
    with transaction():
        ids = Job.objects.running().filter(claim=claim).values_list("pk", flat=True)
        for lane, jobs in by_lane(_rows(ids).filter(claim=claim).order_by("pk").locked()):
            lane.never_begun(jobs)
            put_back(jobs)


def put_back(jobs: Sequence[Job], **changes: Any) -> None:
    """Take the claims off locked jobs, so that they are claimed again in their old places."""
    discard([job for job in jobs if job.cancelled], lanes.CANCELLED)
    make_ready([job for job in jobs if not job.cancelled], **changes)


def cancel(jobs: JobQuerySet) -> int:
    """Discard the jobs that wait, ask those that run to stop, and return how many there were of both."""
    count, keys = 0, jobs.filter(cancelled=False).order_by("pk").values_list("pk", flat=True)
    # Asked for an order, a database may read the whole table in it. So that is asked only if there are many.
    ids = sorted(keys.order_by()[:BATCH])
    ids = ids if len(ids) < BATCH else list(keys[:BATCH])
    while ids:
        with transaction():
            batch = list(_rows(ids).order_by("pk").locked())
            discard([job for job in batch if job.state != Job.State.RUNNING], lanes.CANCELLED)
            if running := [job.pk for job in batch if job.state == Job.State.RUNNING]:
                _rows(running).update(cancelled=True)
                waking.wake(waking.DISPATCHER)
        count += len(batch)
        ids = list(keys.filter(pk__gt=ids[-1])[:BATCH]) if len(ids) == BATCH else []
    return count


def discard_all(jobs: JobQuerySet) -> int:
    """Discard jobs as cancelled, and return how many were found. Those that run lose their claims."""
    ids = list(jobs.values_list("pk", flat=True))
    for first in range(0, len(ids), BATCH):
        with transaction():
            discard(list(_rows(ids[first : first + BATCH]).order_by("pk").locked()), lanes.CANCELLED)
    return len(ids)


def cancel_refs(refs: Sequence[str]) -> int:
    """Cancel the jobs of these rows."""
    return sum(cancel(Job.objects.filter(ref__in=refs[first : first + BATCH])) for first in range(0, len(refs), BATCH))


def discard(jobs: Sequence[Job], reason: str, outcome: str | None = None, error: str = "") -> None:
    """End locked jobs that will not run, and let their lanes record that.

    Their batches count them by the reason, unless an `outcome` is given.
    """
    _delete(job.pk for job in jobs)
    outcome = outcome or (members.FAILED if reason in FAILURES else members.CANCELLED)
    members.count_ends(jobs, outcome, FAILURES.get(reason, error))
    for lane, group in by_lane(jobs):
        lane.discarded(group, reason)
    if refs := [job.ref for job in jobs if job.watched]:
        watched_job_ended.send(Job, refs=refs)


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
    bulk.delete_by_id(Job, list(ids))
