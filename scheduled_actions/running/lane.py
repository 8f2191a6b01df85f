"""The lanes of actions: one runs them, and one ends those whose worker died."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db.models import F, QuerySet

from scheduled_actions.conf import conf
from scheduled_actions.engine import ClaimedJob, CodeMissing, Shift, clock, db, in_own_context, lanes, queue
from scheduled_actions.jobs import LANE, RECOVERY_LANE, execution_id
from scheduled_actions.models import ActionInstance, Execution, Job, PausedQueue
from scheduled_actions.running import admission, backfills, discarding, instance_code
from scheduled_actions.running.attempt import Attempt
from scheduled_actions.running.code import Code, resolve
from scheduled_actions.store import Claim, Completion, store

Status = Execution.Status


class ExecutionLane(lanes.Lane):
    """A lane whose queues a site names, shares out between its clusters, and pauses."""

    def queues(self) -> Sequence[str] | None:
        return conf().QUEUES

    def paused_queues(self) -> QuerySet[Any]:
        return PausedQueue.objects.values("name")

    def never_begun(self, jobs: list[Job]) -> None:
        undo_starts(jobs)


class ActionLane(ExecutionLane):
    """Runs executions one at a time. Where the store can, one commit ends an execution and starts the next."""

    name = LANE

    def __init__(self) -> None:
        # The code of the job that this process ran last. A claim may mark an execution as running only if it has this
        # code: for any other, the process may turn out to lack the code and hand the job back.
        self._known_code = ""
        self._next_full_search = 0.0

    def serve(self, shift: Shift) -> None:
        unrecorded: Attempt | None = None  # A try that has completed, and that the next claim is to record.
        while shift.active:
            claim = self._claim(shift, unrecorded)
            unrecorded = in_own_context(self._run, shift, claim.job, claim.started) if claim.job else None
            if not claim.job and not shift.wait_for_work():
                return
        if unrecorded:
            with unrecorded.scope():
                unrecorded.end()

    def _claim(self, shift: Shift, last: Attempt | None) -> Claim:
        """Record the completion of the last try, if one is given, and claim the next job."""
        # Taking the job right behind the last one is cheaper than searching all queues for the best. A full search is
        # still made often, so that an urgent job waits only briefly behind a run of quick ones.
        follow = last is not None and not shift.offline and time.monotonic() < self._next_full_search
        if not follow:
            self._next_full_search = time.monotonic() + lanes.LOOKAHEAD / 2
        completion = Completion(last.job, last.result, follow) if last else None
        claim = shift.claim_by(partial(store.claim, self.queues(), self._known_code, completion))
        if last:
            with last.scope():
                if claim.completed:
                    last.report()
                else:
                    last.end()
        if claim.job:
            shift.note_progress()
        elif follow:  # Nothing is behind the last job, but other queues and priorities may have some.
            return self._claim(shift, None)
        return claim

    def _run(self, shift: Shift, job: ClaimedJob, started: bool) -> Attempt | None:
        """Run a job. Return its try if the next claim is to record its completion."""
        try:
            attempt = Attempt(shift, job, resolve(job.code))
        except CodeMissing as error:
            shift.leave_to_other_clusters([job], error)
            return None
        self._known_code = job.code
        if not started and not shift.retry_until_connected(partial(start, job)):
            return None
        with attempt.scope():
            attempt.run()
            if store.completes_with_claim and attempt.only_has_a_result and not job.batch:
                return attempt
            attempt.end()
        return None

    def admit(self, jobs: list[Job]) -> list[Job]:
        return admission.admit(jobs)

    def discarded(self, jobs: list[Job], reason: str) -> None:
        discarding.record_discarded(jobs, reason)
        backfills.hold_more(jobs)

    def rescued(self, jobs: list[Job]) -> list[Job]:
        """Hand the tries that had begun to the recovery lane, which has a worker even while long actions hold ours."""
        instances = ActionInstance.objects.in_bulk({job.key for job in jobs if job.key})
        for job in jobs:
            if instance := instances.get(job.key or 0):  # An edit of it passes over a job that is running.
                instance_code.update_jobs(instance, [job])
        recover(begun := running_among(jobs), RECOVERY_LANE)
        return [job for job in jobs if job not in begun]


class RecoveryLane(lanes.SerialLane):
    """Ends tries whose worker died. That runs user code (the retry rule and listeners), so the dispatcher cannot."""

    name = RECOVERY_LANE
    brief = True
    traced = False  # Its attempt has the span.
    attempt_class = Attempt

    def resolve(self, job: ClaimedJob) -> Code:
        return resolve(job.code)

    def run(self, shift: Shift, job: ClaimedJob, code: Code) -> None:
        attempt = self.attempt_class(shift, job, code)
        attempt.cut_short(job.stop_reason)
        with attempt.scope():
            attempt.end_span()
            attempt.end()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        discarding.record_discarded(jobs, reason)


def start(job: ClaimedJob) -> bool:
    """Mark a job's execution as running. Return False if the job is cancelled or its claim is lost."""
    with db.transaction():
        if (held := queue.hold(job)) and held.cancelled:
            queue.release([job])
        elif held:
            execution = Execution.objects.filter(pk=execution_id(job.ref))
            execution.update(status=Status.RUNNING, started_at=clock.now(), attempt=job.tries + 1)
        return bool(held and not held.cancelled)


def undo_starts(jobs: list[Job]) -> None:
    """Take back the marks that a claim put on the executions of these locked jobs, whose code is to run later."""
    started = _executions(jobs).filter(status=Status.RUNNING)
    started.update(status=Status.QUEUED, started_at=None, attempt=F("attempt") - 1)


def running_among(jobs: list[Job]) -> list[Job]:
    """Return the jobs whose executions are marked as running."""
    running = set(_executions(jobs).filter(status=Status.RUNNING).values_list("pk", flat=True))
    return [job for job in jobs if execution_id(job.ref) in running]


def recover(jobs: list[Job], lane: str) -> None:
    """Move locked jobs, whose tries were cut short, to a recovery lane."""
    for reason in {job.stop_reason for job in jobs}:
        alike = [job for job in jobs if job.stop_reason == reason]
        queue.make_ready(alike, lane=lane, stop_reason=reason, crashes=1, expires_at=None)


def _executions(jobs: list[Job]) -> QuerySet[Execution]:
    return Execution.objects.filter(pk__in=[execution_id(job.ref) for job in jobs])
