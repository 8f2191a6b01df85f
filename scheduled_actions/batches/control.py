"""Opens, cancels, ends and retries batches.

A batch has one job from the end of its block to its own end. Its row is locked before that job.
"""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from django.db.transaction import atomic, on_commit

from logging_json import Logger
from scheduled_actions.batches import joining, stopping
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Job, clock, code_paths, queue, storable, waking
from scheduled_actions.models import Batch

log = Logger("scheduled_actions")
Status = Batch.Status
LANE = "batches"  # For a batch's job while it has members,
CALLBACK_LANE = "batch-callbacks"  # and from then on.
CODE = "batch"
SOONEST_LOOK, LATEST_LOOK = 60, 6 * 3600


def new_batch(name: str, then: Callable[..., Any] | None, timeout: Duration | None) -> AbstractContextManager[Batch]:
    values = {"name": storable.check_name(name, "name")}
    if then is not None:
        values["then"] = code_paths.function_path(then, "then")
        code_paths.check_arguments(then, "then", "batch")
    return _block(values, None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False))


@contextmanager
def _block(values: dict[str, str], timeout: float | None) -> Iterator[Batch]:
    with atomic():
        now = clock.time()
        timeout_at = None if timeout is None else clock.at(now + timeout)
        batch = Batch.objects.create(started_at=clock.at(now), timeout_at=timeout_at, **values)
        with joining.acting_as(joining.inside(batch.pk)):
            yield batch
        batch.refresh_from_db()
        if batch.is_stopped or (batch.total and not batch.pending):
            _add_job(batch, LANE, CODE)
            _stop_members(batch)
        elif batch.total:
            _add_job(batch, LANE, CODE, due_at=next_look(batch))
        elif batch.then:
            batch.status = Status.COMPLETED
            batch.save(update_fields=["status"])
            _add_job(batch, CALLBACK_LANE, batch.then)
        else:
            end(batch)


def next_look(batch: Batch) -> float:
    """Say when a batch's job is due if nothing wakes it: at the timeout, or else ever less often."""
    now = clock.time()
    look = now + min(max(now - batch.started_at.timestamp(), SOONEST_LOOK), LATEST_LOOK)
    return min(look, batch.timeout_at.timestamp()) if batch.timeout_at else look


def wake(batches: Collection[Batch]) -> None:
    """Have a worker look at locked batches. If a job is claimed, its worker has yet to lock the row, and will see."""
    refs = [batch.job_ref for batch in batches]
    waiting = Job.objects.by_key().filter(ref__in=refs, plain_state=Job.State.WAITING).only("lane")
    if jobs := list(waiting):
        still = queue.rows(jobs).by_key().filter(plain_state=Job.State.WAITING)
        still.update(state=Job.State.READY, wake_at=None, due_at=clock.now())
        for lane in {job.lane for job in jobs}:
            waking.wake(lane)


def lock(pk: int) -> Batch | None:
    return Batch.objects.filter(pk=pk).locked().first()


def cancel(batch: Batch) -> bool:
    with atomic():
        if not Batch.objects.filter(pk=batch.pk, status=Status.RUNNING).update(status=Status.CANCELLED):
            return False
        # Its callback's code may be missing, and is no longer needed.
        own = queue.rows(Job.objects.filter(ref=batch.job_ref).only("pk")).by_key()
        own.filter(plain_state=Job.State.READY).update(lane=LANE, code=CODE)
        wake([batch])
    batch.status = Status.CANCELLED
    _stop_members(batch)
    return True


def retry(batch: Batch) -> bool:
    with atomic():
        if (row := lock(batch.pk)) is None or not row.can_be_retried:
            return False
        Batch.objects.filter(pk=row.pk).update(error="", ended_at=None)
        _add_job(row, CALLBACK_LANE, row.then)
    return True


def end(batch: Batch, error: str = "") -> None:
    """Record the end of a locked batch, in the transaction that ends its job."""
    batch.status = Status.CANCELLED if batch.status == Status.CANCELLED else Status.COMPLETED
    batch.error, batch.ended_at = error, clock.now()
    Batch.objects.filter(pk=batch.pk).update(status=batch.status, error=error, ended_at=batch.ended_at)
    counts = ", ".join(f"{getattr(batch, name)} {name}" for name in ("succeeded", "failed", "cancelled"))
    how = "timed out" if batch.timed_out else str(batch.status)
    went_well = batch.succeeded == batch.total and not batch.is_stopped
    duration = batch.ended_at - batch.started_at

    def write() -> None:
        log.event(
            "batch.ended",
            "%s: %s, with %s",
            str(batch),
            how,
            counts + (error and f". Its callback failed: {error}"),
            level=logging.ERROR if error else logging.WARNING if batch.failed or batch.timed_out else logging.INFO,
            outcome="failure" if error or batch.failed else "success" if went_well else "unknown",
            duration=duration,
        )

    on_commit(write, robust=True)


def _stop_members(batch: Batch) -> None:
    while batch.is_stopped and stopping.stop_some(batch):
        pass


def _add_job(batch: Batch, lane: str, code: str, due_at: float | None = None) -> None:
    queue.enqueue(lane, [{"code": code, "ref": batch.job_ref}], due_at=due_at)
