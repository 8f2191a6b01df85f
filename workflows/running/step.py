"""One try of one step."""

import copy
import inspect
import logging
import time
from functools import cache, partial
from typing import Any

from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.errors import USER_ERRORS, ClaimLost, CodeMissing, Interrupted, describe
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift
from scheduled_actions.engine.timers import LOOK_AGAIN
from workflows import state
from workflows.events import ENDED, TIMEOUT, Event, Stored
from workflows.models import WorkUnit
from workflows.pause import Pause, StepMethod
from workflows.running import awaited
from workflows.running.changes import Changes
from workflows.work import Work

log = Logger("workflows")
MOST_SNOOZES = 120  # An hour, for a rolling deploy to finish.


class _OtherCodeNeeded(Exception):
    """Its cause says what this worker's code cannot read, though another cluster's may."""


class Step:
    def __init__(self, shift: Shift, job: Claimed, unit: WorkUnit, cls: type[Work], method: StepMethod) -> None:
        self.shift, self.job, self.unit, self.cls, self.method = shift, job, unit, cls, method
        self.began = time.monotonic()
        self._entered = False

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began

    def run(self) -> None:
        waited = self.shift.persist(clock.time) - self.job.due_at
        if error := lanes.cut_short(self.job):
            self._fail(error, may_retry=isinstance(error, TimeoutError))
            return
        timeout = conf().HANDLER_TIMEOUT
        try:
            changes = self.shift.guard(self.job, partial(self.shift.transact, self._try), timeout)
        except ClaimLost:
            self._refused()
        except _OtherCodeNeeded as error:
            self._put_off(error.__cause__ or error)
        except Interrupted as interrupt:
            if not self._entered:  # It spent its time waiting for the database, which is no fault of the step's.
                raise ClaimLost from interrupt
            late = TimeoutError(f"The step ran for more than {timeout:g} s. Slow work belongs in self.call().")
            late.__cause__ = interrupt
            self._fail(late)
        except USER_ERRORS as failure:
            self._log(logging.WARNING, "failure", exc_info=failure)
            self._fail(failure)
        else:
            self.shift.count(succeeded=1, waited=waited)
            self._log(logging.DEBUG, "success")
            changes.log()

    def _try(self) -> Changes:
        unit, self._entered = self.unit, True
        if unit.branches:  # What it waited for failed, and it has been retried.
            stored, branches = unit.state, unit.branches
        else:
            try:
                work, arguments = unit.work, self._arguments()
            except (state.FieldMissing, CodeMissing) as error:
                raise _OtherCodeNeeded from error
            branches = _branches_of(work, self.method(work, *arguments), unit.step)
            # During a rolling deploy, newer code may have stored fields that this code does not know.
            stored = unit.state | state.dump(work) if branches else state.dump(work)
        changes = Changes()
        changes.finish(self.job)
        if branches:
            changes.pause(unit, [self._arm(branch, changes.time) for branch in branches], stored, self.seconds)
        else:
            changes.complete(unit, stored, self.seconds)
        changes.send(last=True)
        return changes

    def _arguments(self) -> list[Event]:
        received = self.unit.received
        if not (received and _takes_event(self.method, optional=received["type"] != TIMEOUT)):
            return []
        # A copy, so that the event that is kept is the one that was sent.
        data = awaited.result_of(received) if "data_in" in received else copy.deepcopy(received.get("data"))
        return [Event.from_stored(received | {"data": data})]

    def _arm(self, branch: Stored, now: float) -> Stored:
        if branch["type"] not in (TIMEOUT, ENDED):
            return branch
        if context := (self.unit.received or {}).get("context"):  # What follows from an event is logged as part of it.
            branch = branch | {"context": context}
        if branch["type"] == TIMEOUT:
            return branch | {"at": now + branch["after"] if "after" in branch else max(branch["at"], now)}
        return awaited.watch(branch, self.unit)

    def _put_off(self, error: BaseException) -> None:
        """Only this unit waits: `shift.lacks` would hold back the others of its step, which this code can read."""
        if self.job.snoozes >= MOST_SNOOZES:
            self._fail(error, may_retry=False)
            return
        log.event("code.missing", "Leaving %s to other clusters: %s", str(self.unit), error, level=logging.WARNING)
        later = LOOK_AGAIN.total_seconds()
        self.shift.persist(lambda: queue.requeue(self.job, due_at=clock.time() + later, snoozes=self.job.snoozes + 1))

    def _refused(self) -> None:
        try:
            # This is fenced too, so it gets through only if the step's own transaction was what moved the unit on.
            self._fail(RuntimeError("A step cannot cancel its own unit. Return nothing to end it."), may_retry=False)
        except ClaimLost:
            log.event("step.refused", "%s was cancelled or taken over, so its step was rolled back", str(self.unit))
            raise

    def _fail(self, error: BaseException, *, may_retry: bool = True) -> None:
        rule, tries, seconds = self.cls.retry if may_retry else None, self.job.tries + 1, self.seconds
        wait = self.shift.call_hook(self.job, partial(rule.next_wait, error, tries)) if rule else None

        def record() -> Changes:
            with atomic():  # A refusal under `drain` must spare the test's transaction.
                changes = Changes()
                changes.finish(self.job)
                if wait is None:
                    changes.fail(self.unit, describe(error), seconds)
                else:
                    changes.try_later(self.unit, describe(error), seconds, wait, tries)
                changes.send()
                return changes

        self.shift.persist(record).log()
        self.shift.count(failed=1)
        self.shift.report(error)

    def _log(self, level: int, outcome: Any, **more: Any) -> None:
        facts = {"level": level, "outcome": outcome, "duration": self.seconds} | more
        log.event("step.ended", "%s, step %s: %s", self.unit, self.unit.step, outcome, **facts)


def _branches_of(work: Work, returned: Any, step: str) -> list[Stored]:
    name = f"{type(work).__name__}.{step}"
    if inspect.iscoroutine(returned):
        returned.close()
    if not isinstance(returned, Pause | None):
        kind = type(returned).__name__
        raise TypeError(f"{name} returned a {kind}. A step returns pause_for(), sleep() or call(), or else nothing.")
    if any(pause is not returned for pause in vars(work).get("_pauses", ())):
        raise TypeError(f"{name} built a wait and did not return it, so nothing would wait.")
    return returned.branches if returned else []


@cache
def _takes_event(method: StepMethod, *, optional: bool) -> bool:
    """Say whether to pass the event. After a time has passed, only a step that cannot do without gets one."""
    signature = inspect.signature(method)
    try:
        signature.bind(None, None) if optional else signature.bind(None)
    except TypeError:
        return not optional
    return optional
