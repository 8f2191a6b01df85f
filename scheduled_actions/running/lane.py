"""The lanes of actions: one runs them, and one ends those whose worker died."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db.models import QuerySet

from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, claiming, clock, lanes, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import CodeMissing
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift
from scheduled_actions.engine.statements import on_postgresql
from scheduled_actions.models import Execution, Job
from scheduled_actions.models.execution import execution_id
from scheduled_actions.running import admission, sql
from scheduled_actions.running.attempt import Attempt, Code, resolve
from scheduled_actions.running.order import LANE, RECOVERY_LANE

Status = Execution.Status


class ActionLane(lanes.Lane):
    name = LANE
    _known = ""  # The code that this process ran last. Only an execution of that is marked as running by its claim.
    _look_from_the_top_at = 0.0

    def queues(self) -> Sequence[str] | None:
        return conf().QUEUES

    def serve(self, shift: Shift) -> None:
        last: Attempt | None = None
        while shift.active:
            job, started = self._next(shift, last)
            last = self._run(shift, job, started) if job else None
            if not job and not shift.rest():
                return
        if last:
            with last.logging():
                last.end()

    def _next(self, shift: Shift, last: Attempt | None) -> tuple[Claimed | None, bool]:
        """Complete the last try, and claim the next job. Say whether that claim has recorded its start too."""
        if not on_postgresql():
            return next(iter(shift.claim(1)), None), False
        # A run of quick jobs goes on from the last; a look from the top, for urgent ones, comes often enough.
        goes_on = last is not None and time.monotonic() < self._look_from_the_top_at
        if not goes_on:
            self._look_from_the_top_at = time.monotonic() + lanes.LOOKAHEAD / 2
        completed, *job = shift.claim_by(partial(self._complete_and_start, last, goes_on))
        if last:
            with last.logging():
                last.announce() if completed else last.end()
        if job[0] is None:
            return self._next(shift, None) if goes_on else (None, False)
        shift.worked()
        claimed = Claimed._make(job)
        return claimed, claimed.code == self._known

    def _complete_and_start(self, last: Attempt | None, goes_on: bool, who: claiming.Claimant) -> Sequence[Any]:
        return (sql.complete_and_start_next if goes_on else sql.complete_and_start_best)(
            done=last and last.job.id,
            done_claim=last and last.job.claim,
            result=None if last is None or last.result is None else bulk.dumps(last.result),
            now=clock.time(),
            known=self._known,
            queue=last and last.job.queue,
            priority=last and last.job.priority,
            after=last and last.job.id,
            limit=1,
            queues=self.queues(),
            **who._asdict(),
        )[0]

    def _run(self, shift: Shift, job: Claimed, started: bool) -> Attempt | None:
        """Run a job. Return its try if completing that can share a commit with the next claim."""
        try:
            attempt = Attempt(shift, job, resolve(job.code))
        except CodeMissing as error:
            shift.lacks([job], error)
            return None
        self._known = job.code
        if not started and not shift.persist(partial(_start, job)):
            return None
        with attempt.logging():
            attempt.run()
            if attempt.is_plain and on_postgresql():
                return attempt
            attempt.end()
        return None

    def admit(self, jobs: list[Job]) -> list[Job]:
        return admission.admit(jobs)

    def discarded(self, jobs: list[Job], reason: str) -> None:
        admission.record_discarded(jobs, reason)

    def never_begun(self, jobs: list[Job]) -> None:
        _executions(jobs).update(status=Status.QUEUED)

    def rescued(self, jobs: list[Job]) -> list[Job]:
        """Hand the tries that had begun to the recovery lane, which has a worker even while long actions hold ours."""
        running = set(_executions(jobs).filter(status=Status.RUNNING).values_list("pk", flat=True))
        for job in jobs:
            if execution_id(job.ref) in running:
                queue.make_ready([job], lane=RECOVERY_LANE, verdict=job.verdict, crashes=1, expires_at=None)
        return [job for job in jobs if execution_id(job.ref) not in running]


class RecoveryLane(lanes.SerialLane):
    """Ending a try runs user code (its retry rule and listeners), which the dispatcher may not."""

    name = RECOVERY_LANE
    borrows = True

    def resolve(self, job: Claimed) -> Code:
        return resolve(job.code)

    def run(self, shift: Shift, job: Claimed, code: Code) -> None:
        attempt = Attempt(shift, job, code)
        attempt.cut_short(job.verdict)
        with attempt.logging():
            attempt.end()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        admission.record_discarded(jobs, reason)


def _start(job: Claimed) -> bool:
    with transaction():
        if (held := queue.hold(job)) and held.cancelled:
            queue.release([job])
        elif held:
            execution = Execution.objects.filter(pk=execution_id(job.ref))
            execution.update(status=Status.RUNNING, started_at=clock.now(), attempt=job.tries + 1)
        return bool(held and not held.cancelled)


def _executions(jobs: list[Job]) -> QuerySet[Execution]:
    return Execution.objects.filter(pk__in=[execution_id(job.ref) for job in jobs])
