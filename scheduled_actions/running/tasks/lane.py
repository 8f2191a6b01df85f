"""The lanes of tasks: one runs them, and one ends those whose worker died."""

import time
from collections.abc import Sequence
from functools import partial

from scheduled_actions.engine import ClaimedJob, CodeMissing, Shift, clock, db, in_own_context, lanes, limits, queue
from scheduled_actions.jobs import TASK_LANE, TASK_RECOVERY_LANE
from scheduled_actions.models import Job
from scheduled_actions.running import discarding
from scheduled_actions.running.code import Code, resolve_task
from scheduled_actions.running.lane import ExecutionLane, RecoveryLane, recover, running_among, start, undo_starts
from scheduled_actions.running.tasks import keys
from scheduled_actions.running.tasks.attempt import TaskAttempt
from scheduled_actions.running.tasks.claimed import Claimed, lock
from scheduled_actions.running.tasks.rates import Rate
from scheduled_actions.store import store
from scheduled_actions.tasks.definition import AnyTask

QUICK = lanes.LOOKAHEAD / 10  # A task whose last run in this process took fewer seconds may share a claim.
MOST_AT_ONCE = 500
NARROWEST_SLOT = 0.005  # With no `RATE_MARGIN` a slot has no width, and no worker could meet it.


class TaskLane(ExecutionLane):
    """Claims quick tasks by the batch, and records their ends together. Any other task runs with no job behind it."""

    name = TASK_LANE

    def __init__(self) -> None:
        # A claim marks executions as running only if this process has run their code, and it has no rate to wait for.
        self._known: dict[str, Code] = {}
        self._quick: set[str] = set()
        self._booking_seconds = 0.0

    def serve(self, shift: Shift) -> None:
        size = 1
        while shift.active:
            to_start = [] if shift.offline else list(self._known if size == 1 else self._quick)
            if jobs := shift.claim_by(partial(store.claim_tasks, self.queues(), size, to_start)):
                shift.note_progress()
                with (claimed := Claimed(shift, jobs)).settling():
                    began = time.monotonic()
                    count = self._run_claim(shift, claimed, set(to_start))
                    # Aim at half of the time allowed. Recording does not count, or a slow database would shrink claims.
                    fitting = count * lanes.LOOKAHEAD / 2 / max(time.monotonic() - began, 1e-6)
                # Tasks that run alone would be handed back. Under `drain` there is no thread to settle for a slow one.
                is_slow = jobs[0].code in self._known and jobs[0].code not in self._quick
                size = 1 if is_slow or shift.offline else max(int(min(fitting, 4 * count, MOST_AT_ONCE)), 1)
            elif not shift.wait_for_work():
                return

    def _run_claim(self, shift: Shift, claimed: Claimed, started: set[str]) -> int:
        """Run as many of the jobs as there is time for, and return how many were dealt with."""
        count, deadline = 0, time.monotonic() + lanes.LOOKAHEAD
        for job in claimed.take():
            # When a whole cluster dies, all of a claim lose a try. So a further try does not share one again.
            if job.code not in started or job.crashes or job.tries:
                return count + self._run_alone(shift, claimed, job)
            in_own_context(self._run, shift, claimed, job, self._known[job.code])
            count += 1
            if time.monotonic() > deadline or not shift.active:
                break
        return count

    def _run_alone(self, shift: Shift, claimed: Claimed, job: ClaimedJob) -> int:
        """Start and run a job with no other behind it. Return how many jobs were dealt with."""
        rest = list(claimed.take())
        alike = [other for other in rest if other.code == job.code]
        claimed.settle([other for other in rest if other.code != job.code])
        try:
            code = resolve_task(job.code)
        except CodeMissing as error:
            shift.leave_to_other_clusters([job, *alike], error)
            return 1
        if job.crashes and shift.retry_until_connected(partial(_recover_if_begun, job)):
            claimed.settle(alike)
        elif code.task and code.task.limits:
            if not self._start_within_rate(shift, code.task, job, alike):
                return 1 + len(alike)
            in_own_context(self._run, shift, claimed, job, code)
        else:
            claimed.settle(alike)
            if shift.retry_until_connected(partial(start, job)):
                in_own_context(self._run, shift, claimed, job, code)
        return 1

    def _start_within_rate(self, shift: Shift, task: AnyTask, job: ClaimedJob, alike: Sequence[ClaimedJob]) -> bool:
        """Start the job and wait for its slot, or else have it held and return False. The others are held anyway."""
        while True:
            began = clock.time()
            if not (slot := shift.retry_until_connected(partial(_book, task, job, alike, self._booking_seconds))):
                return False
            if shift.offline:
                return True
            self._booking_seconds = min(clock.time() - began, 1)
            time.sleep(max(slot[0] - clock.time(), 0))
            if clock.time() <= max(slot[1], slot[0] + NARROWEST_SLOT):
                return True

    def _run(self, shift: Shift, claimed: Claimed, job: ClaimedJob, code: Code) -> None:
        attempt = TaskAttempt(shift, job, code)
        with attempt.scope():
            attempt.run()
            if attempt.only_has_a_result:
                claimed.completed.append((attempt, clock.time()))
            else:
                attempt.end()
        if not attempt.task.limits:
            self._known[job.code] = code
            # If its worker died before the end was recorded, a task that may not run again would be lost for nothing.
            may_run_again = not attempt.task.retry or attempt.task.retry.times
            (self._quick.add if may_run_again and (attempt.seconds or 0) < QUICK else self._quick.discard)(job.code)

    def discarded(self, jobs: list[Job], reason: str) -> None:
        _record_discarded(jobs, reason)

    def rescued(self, jobs: list[Job]) -> list[Job]:
        """Only the tries that are blamed for the death are lost. Others that shared their claim just run again."""
        lost = running_among([job for job in jobs if job.crashes])
        recover(lost, TASK_RECOVERY_LANE)
        undo_starts(others := [job for job in jobs if job not in lost])
        return others


class TaskRecoveryLane(RecoveryLane):
    name = TASK_RECOVERY_LANE
    attempt_class = TaskAttempt

    def resolve(self, job: ClaimedJob) -> Code:
        return resolve_task(job.code)

    def discarded(self, jobs: list[Job], reason: str) -> None:
        _record_discarded(jobs, reason)


def _record_discarded(jobs: list[Job], reason: str) -> None:
    discarding.record_discarded(jobs, reason)
    keys.pass_turns(job.key for job in jobs)


def _book(task: AnyTask, job: ClaimedJob, alike: Sequence[ClaimedJob], lead: float) -> limits.Slot | None:
    with db.transaction():
        rate = Rate.lock(task)
        ours = lock([job, *alike])
        queue.discard([each for each in ours if each.cancelled], lanes.CANCELLED)
        ours = [each for each in ours if not each.cancelled]
        slot = rate.book(job, lead) if any(each.pk == job.id for each in ours) else None
        if slot:
            start(job)
        if held := [each for each in ours if each.pk != job.id or not slot]:
            undo_starts(held)
            rate.hold(held)
        rate.save()
        return slot


def _recover_if_begun(job: ClaimedJob) -> bool:
    """A cluster that does not know this lane, as one of an older version, rescues a try without recording its loss."""
    with db.transaction():
        recover(begun := running_among(lock([job])), TASK_RECOVERY_LANE)
        return bool(begun)
