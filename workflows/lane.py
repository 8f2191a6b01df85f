"""The lane of workflows, whose workers alternate between matching the inbox and running steps."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager

from django.db.transaction import on_commit

from logging_json import log_context
from scheduled_actions.engine import ClaimedJob, Job, Ref, Shift, claiming, db, job_scope, lanes, queue
from workflows.jobs import FAN_OUT, LANE, STEPS
from workflows.matching.matcher import Matcher
from workflows.models import WorkUnit
from workflows.pause import StepMethod
from workflows.running.changes import Changes
from workflows.running.step import QUICK, StepAttempt
from workflows.running.together import write_together
from workflows.store import store
from workflows.work import Work, find_step

FEWEST_TOGETHER = 8  # Fewer steps are written sooner one by one.
LOOK_FOR_FAN_OUT = 0.5  # Seconds between looks, while ordinary steps keep a worker busy and no fan-out was found.


class WorkflowLane(lanes.SerialLane):
    name = LANE
    reserved = 1
    scale_up_after = 0.15
    batch = 64

    def __init__(self) -> None:
        self._matcher = Matcher()
        self._units: dict[int, WorkUnit | None] = {}  # The unit of each claimed job, by the job's id.
        self._without_queries: set[str] = set()  # The steps whose last run here was quick, and made no query.
        self._may_wait = False  # Whether the changes of such steps are written together, at the end of the batch.
        self._unwritten: dict[int, StepAttempt] = {}  # By the job's id.

    def most_shifts(self) -> int:
        # A second step could only wait for the first one's transaction, while its own timeout ran.
        return 1 if db.has_one_writer() else super().most_shifts()

    def resolve(self, job: ClaimedJob) -> tuple[type[Work], StepMethod]:
        path, _, step = job.code.rpartition(".")
        return find_step(path, step)

    def serve(self, shift: Shift) -> None:
        size, fan_out_went_last, next_look = 1, False, 0.0
        while shift.active:
            # Ordinary steps come first. So that an endless supply of them cannot starve a fan-out, every other batch
            # is the fan-out's while there is one.
            fan_outs_turn = not fan_out_went_last and time.monotonic() >= next_look
            matched = self._matcher.match(shift, 0 if fan_outs_turn else size)
            began = time.monotonic()
            fan_out = self._claim(shift, size, [FAN_OUT]) if fan_outs_turn else []
            if fan_outs_turn and not fan_out:
                next_look = began + LOOK_FOR_FAN_OUT
            batch = matched.claimed or fan_out or self._claim(shift, size, [STEPS, FAN_OUT])
            fan_out_went_last = any(job.queue == FAN_OUT for job, _ in batch[:1])
            self._run_steps(shift, batch)
            size = self._next_size(size, len(batch), time.monotonic() - began)
            if matched.progressed and not batch:
                shift.note_cpu_bound()  # Only one worker can match at a time, so another would not help.
            if not (matched.progressed or batch):
                if not shift.wait_for_work():
                    return
                next_look = time.monotonic() + LOOK_FOR_FAN_OUT  # No fan-out was waiting, so none is being starved.

    def run(self, shift: Shift, job: ClaimedJob, code: tuple[type[Work], StepMethod]) -> None:
        unit = self._units[job.id]
        if unit is None or unit.version != int(job.payload):  # Deleted or cancelled since the job was queued.
            shift.retry_until_connected(lambda: queue.finish([job]))
            return
        with _logged_as(unit):
            attempt = self._unwritten.pop(job.id, None) or StepAttempt(shift, job, unit, *code)
            if attempt.run(may_wait=self._may_wait):
                self._unwritten[job.id] = attempt
        (self._without_queries.add if attempt.could_wait else self._without_queries.discard)(job.code)
        if attempt.seconds < QUICK:
            shift.note_cpu_bound()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        if reason == lanes.FAILED:
            changes = Changes()
            ids = [Ref.parse(job.ref).id for job in jobs if job.ref]
            for unit in WorkUnit.objects.filter(pk__in=ids, status=WorkUnit.Status.RUNNING).locked():
                changes.fail(unit, lanes.TOO_MANY_CRASHES)
            changes.write()
            on_commit(changes.log, robust=True)

    def _run_steps(self, shift: Shift, batch: Sequence[tuple[ClaimedJob, WorkUnit | None]]) -> None:
        jobs, self._units = [job for job, _ in batch], {job.id: unit for job, unit in batch}
        are_known = all(job.code in self._without_queries and not job.crashes for job in jobs)
        self._may_wait, self._unwritten = are_known and len(jobs) >= FEWEST_TOGETHER and not shift.offline, {}
        self._run_batch(shift, jobs)
        self._may_wait = False
        for attempt in write_together(shift, list(self._unwritten.values())) if self._unwritten else ():
            assert attempt.unwritten
            with job_scope(attempt.job), _logged_as(attempt.unit):
                self._unwritten.pop(attempt.job.id).report(attempt.unwritten)
        for attempt in list(self._unwritten.values()):
            self.take(shift, attempt.job)
        self._units = {}

    def _next_size(self, asked: int, claimed: int, seconds: float) -> int:
        """A claimed step waits for those claimed before it, so claim more only while many quick steps are ready."""
        if claimed == asked and seconds < lanes.LOOKAHEAD:
            return min(asked * 2, self.batch) if seconds < lanes.LOOKAHEAD / 2 else asked
        return max(claimed // 2, 1)

    def _claim(self, shift: Shift, limit: int, queues: list[str]) -> list[tuple[ClaimedJob, WorkUnit | None]]:
        if not (jobs := shift.claim_by(lambda who: claiming.claim(who, limit, queues))):
            return []
        shift.note_progress()
        ids = [Ref.parse(job.ref).id for job in jobs]
        units = shift.retry_until_connected(lambda: store.units(ids))
        return [(job, units.get(pk)) for job, pk in zip(jobs, ids, strict=True)]


def _logged_as(unit: WorkUnit) -> AbstractContextManager[None]:
    return log_context(unit=unit.pk, workflow=unit.name, step=unit.step)
