import logging
import time
from functools import partial

from django.db import connection

from logging_json import Logger, log_context
from scheduled_actions.engine import claiming, lanes, queue
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.engine.db import is_passing
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift
from workflows.models import WorkUnit
from workflows.models.work_unit import unit_id
from workflows.pause import StepMethod
from workflows.running import mail, reading
from workflows.running.changes import Changes
from workflows.running.matching import Letter, Matching
from workflows.running.step import Step
from workflows.running.waker import Waker
from workflows.sql import LANE, STEPS
from workflows.work import Work, find_step

log = Logger("workflows")
LETTERS_AT_ONCE = 200
BRISK = 0.002


class WorkflowLane(lanes.SerialLane):
    """Takes turns at matching the mail and at running steps."""

    name = LANE
    reserved = 1
    patience = 0.15
    batch = 64

    def __init__(self) -> None:
        self._units: dict[int, WorkUnit | None] = {}  # Those of the batch in hand, by job.
        self._left = 0  # The letters that the last pass had to leave, which the next must read past.
        self._last_read: int | None = None

    def most_shifts(self) -> int:
        # On SQLite a second step could only wait for the first, with its deadline running.
        return 1 if connection.vendor == "sqlite" else super().most_shifts()

    def resolve(self, job: Claimed) -> tuple[type[Work], StepMethod]:
        path, _, step = job.code.rpartition(".")
        return find_step(path, step)

    def serve(self, shift: Shift) -> None:
        # A claimed step waits for those before it, so claims grow only while there is a backlog of quick ones.
        size = 1
        while shift.active:
            matching = shift.claim_by(partial(self._match, shift, size))
            if matched := bool(matching and matching.left < len(matching.letters)):
                shift.worked()
            if matching:
                matching.waker.log()
            began = time.monotonic()
            batch = (matching and matching.waker.claimed) or self._claim(shift, size)
            self._units = {job.id: unit for job, unit in batch}
            self._run_batch(shift, [job for job, _ in batch])
            self._units = {}
            quick = time.monotonic() - began < lanes.LOOKAHEAD
            size = min(size * 2, self.batch) if quick and len(batch) == size > 0 else max(len(batch) // 2, 1)
            if matched and not batch:
                shift.was_brisk()  # Only one worker can match at a time.
            if not (matched or batch or shift.rest()):
                return

    def run(self, shift: Shift, job: Claimed, code: tuple[type[Work], StepMethod]) -> None:
        unit = self._units[job.id]
        if unit is None or unit.turn != int(job.payload):  # It was deleted or cancelled.
            shift.persist(lambda: queue.finish([job]))
            return
        with log_context(unit=unit.pk, workflow=unit.name, step=unit.step):
            step = Step(shift, job, unit, *code)
            step.run()
        if step.seconds < BRISK:
            shift.was_brisk()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        if reason == lanes.FAILED:
            changes = Changes()
            ids = [unit_id(job.ref) for job in jobs if job.ref]
            for unit in WorkUnit.objects.filter(pk__in=ids, status=WorkUnit.Status.RUNNING).locked():
                changes.fail(unit, lanes.HOPELESS_ERROR)
            changes.send()
            connection.on_commit(changes.log, robust=True)

    def _match(self, shift: Shift, room: int, who: Claimant) -> Matching | None:
        try:
            return self._match_next(LETTERS_AT_ONCE, room, who)
        except Exception as error:
            if is_passing(error):
                raise
        self._match_singly(who)
        shift.worked()
        return None

    def _match_singly(self, who: Claimant) -> None:
        """Find the letter that cannot be matched and put it off, so that it does not stop the others."""
        count, self._left = LETTERS_AT_ONCE + self._left, 0
        try:
            while count and (matching := self._match_next(1, 0, who)):
                matching.waker.log()
                count -= 1
        except Exception as error:
            if is_passing(error) or (pk := self._last_read) is None:
                raise
            text = "Job #%s cannot be matched, and is put off"
            log.event("mail.failed", text, pk, level=logging.ERROR, exc_info=error)
            mail.put_off(pk)

    def _match_next(self, count: int, room: int, who: Claimant) -> Matching | None:
        self._last_read = None
        with reading.mail_in_turn(count + self._left) as rows:
            if not rows:
                self._left = 0
                return None
            self._last_read = rows[-1][0]
            # Units that are woken must not overtake steps that are ready already.
            matching = Matching([Letter.read(*row[:3]) for row in rows], Waker(who, 0 if rows[0][3] else room))
            matching.run()
        self._left = matching.left
        return matching

    def _claim(self, shift: Shift, limit: int) -> list[tuple[Claimed, WorkUnit | None]]:
        if not (jobs := shift.claim_by(lambda who: claiming.claim(who, limit, [STEPS]))):
            return []
        shift.worked()
        ids = [unit_id(job.ref) for job in jobs]
        units = shift.persist(lambda: reading.units(ids))
        return [(job, units.get(pk)) for job, pk in zip(jobs, ids, strict=True)]
