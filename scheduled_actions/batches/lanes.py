"""The lanes of batches' own jobs: one waits for the members, and one calls `then`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from logging_json import log_context
from scheduled_actions.batches import control, stopping
from scheduled_actions.conf import conf
from scheduled_actions.engine import (
    USER_ERRORS,
    BatchTally,
    ClaimedJob,
    ClaimLost,
    FailedMember,
    Interrupted,
    Job,
    Ref,
    Shift,
    call,
    clock,
    code_paths,
    db,
    describe,
    failures,
    lanes,
    members,
    queue,
    report_failure,
)
from scheduled_actions.models import Batch

Status = Batch.Status
WHILE_STOPPING = 1.0  # The seconds between looks at a batch whose members are still being stopped.
UNREPORTED = "Members ended without saying how, as they do on a cluster of version 0.1.0. Their number: {:,}."


class _OwnJobs(lanes.SerialLane):
    def discarded(self, jobs: list[Job], reason: str) -> None:
        for batch in Batch.objects.filter(pk__in=[Ref.parse(job.ref).id for job in jobs]).order_by("pk").locked():
            control.end(batch, lanes.TOO_MANY_CRASHES if reason == lanes.FAILED else f"Its job was {reason}.")


class BatchLane(_OwnJobs):
    """Looks at a batch when its count of pending members reaches zero, at its timeout, and now and then."""

    name = control.LANE
    brief = True
    traced = False

    def resolve(self, job: ClaimedJob) -> None:
        return None

    def run(self, shift: Shift, job: ClaimedJob, code: None) -> None:
        has_more = shift.retry_until_connected(partial(_stop_if_due, Ref.parse(job.ref).id))
        shift.retry_until_connected(partial(_look, job, has_more_to_stop=has_more))


def _stop_if_due(pk: int) -> bool:
    if (batch := Batch.objects.filter(pk=pk).first()) is None:
        return False
    if not batch.is_stopped and _is_late(batch) and batch.pending > 0:
        batch.timed_out = True
        Batch.objects.filter(pk=pk).update(timed_out=True)
    return batch.is_stopped and stopping.stop_some(batch)


def _look(job: ClaimedJob, *, has_more_to_stop: bool) -> None:
    with db.transaction():
        batch = control.lock(Ref.parse(job.ref).id)
        if not queue.hold(job):
            return
        if batch is None:
            queue.finish([job])
        elif not _has_no_members(batch):
            due_at = clock.time() + WHILE_STOPPING if batch.is_stopped or _is_late(batch) else control.next_look(batch)
            queue.requeue(job, lane=control.LANE, due_at=None if has_more_to_stop else due_at)
        elif batch.then and batch.status == Status.RUNNING:
            queue.requeue(job, lane=control.CALLBACK_LANE, code=batch.then)
        else:
            queue.finish([job])
            control.end(batch)


def _is_late(batch: Batch) -> bool:
    return batch.timeout_at is not None and batch.timeout_at <= clock.now()


def _has_no_members(batch: Batch) -> bool:
    """Say whether a locked batch has none left, and its row has the final counts.

    A member's tally commits with its end, and after those of what it asked for. The lock keeps them from being summed.
    """
    tallies = BatchTally.objects.filter(batch_id=batch.pk)
    if batch.summed_pending <= 0:
        return not tallies.exists()
    if not (batch.member_jobs().exists() or tallies.exists()):
        lost = batch.summed_pending
        members.tallies({batch.pk: {members.PENDING: -lost, members.FAILED: lost}}).run()
        FailedMember.objects.create(batch_id=batch.pk, job_id=0, error=UNREPORTED.format(lost), ended_at=clock.now())
    return False


class CallbackLane(_OwnJobs):
    name = control.CALLBACK_LANE

    def resolve(self, job: ClaimedJob) -> Callable[..., Any]:
        return code_paths.load_function(job.code)

    def run(self, shift: Shift, job: ClaimedJob, code: Callable[..., Any]) -> None:
        with log_context(batch=Ref.parse(job.ref).id):
            try:
                if error := failures.error_from_last_try(job):
                    raise error
                call_back = partial(shift.run_in_transaction, partial(_end, job, code))
                shift.run_user_code(job, call_back, conf().HANDLER_TIMEOUT)
                shift.count(succeeded=1)
            except ClaimLost:
                raise
            except USER_ERRORS as error:
                if failures.is_shortage(error):
                    raise
                late = TimeoutError("It ran past HANDLER_TIMEOUT.") if isinstance(error, Interrupted) else None
                shift.retry_until_connected(partial(_end, job, None, describe(late or error)))
                report_failure(job.code, late or error)
                shift.count(failed=1)
                shift.report_error(error)


def _end(job: ClaimedJob, then: Callable[..., Any] | None, error: str = "") -> None:
    """The batch stays locked while `then` runs, so a cancel either comes first or finds it completed."""
    with db.transaction():
        batch = control.lock(Ref.parse(job.ref).id)
        if not queue.still_held([job]):
            raise ClaimLost
        if then and batch and batch.status == Status.RUNNING and not _has_no_members(batch):
            queue.requeue(job, lane=control.LANE, code=control.CODE)  # Its last member's `on_commit` asked for more.
            return
        if batch:
            control.end(batch, error)
            if then and batch.status == Status.COMPLETED:
                call(then, batch)
        if not queue.finish([job]):
            raise ClaimLost
