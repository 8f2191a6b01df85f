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
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    ClaimLost,
    CodeMissing,
    Interrupted,
    Shift,
    clock,
    db,
    describe,
    failures,
    lanes,
    next_try,
    queue,
    report_failure,
    tracing,
)
from workflows import state
from workflows.events import ENDED, TIMEOUT, Event, Stored
from workflows.models import WorkUnit
from workflows.pause import Pause, StepMethod
from workflows.running import awaited
from workflows.running.changes import Changes
from workflows.work import Work

log = Logger("workflows")
QUICK = 0.002  # A step that is over this soon has hardly waited for anything.
MOST_SNOOZES = 120  # Times that a step is postponed for other code: an hour in all, for a rolling deploy to finish.


class _OtherCodeNeeded(Exception):
    """Its cause says what this worker's code cannot read, though another cluster's may."""


class StepAttempt:
    """Runs a step in one transaction with the unit's change and the end of its job, or records why it failed."""

    def __init__(self, shift: Shift, job: ClaimedJob, unit: WorkUnit, cls: type[Work], method: StepMethod) -> None:
        self.shift, self.job, self.unit, self.cls, self.method = shift, job, unit, cls, method
        self.began = time.monotonic()
        self.could_wait = False  # It was quick and made no query, so its changes need no transaction of their own.
        self.unwritten: Changes | None = None  # Those changes, while they wait.
        self._began_transaction = False
        self._waited = 0.0
        self._ended: float | None = None

    @property
    def seconds(self) -> float:
        return (self._ended or time.monotonic()) - self.began

    def run(self, *, may_wait: bool = False) -> bool:
        """Return True if its changes are left `unwritten`. Called again, it writes them and runs no step."""
        self._waited = self._waited or self.shift.retry_until_connected(clock.time) - self.job.due_at
        if error := failures.error_from_last_try(self.job):
            self._fail(error, may_retry=isinstance(error, TimeoutError))
            return False
        timeout, work = conf().HANDLER_TIMEOUT, partial(self._try, may_wait)
        try:
            changes = self.shift.run_user_code(self.job, partial(self.shift.run_in_transaction, work), timeout)
        except ClaimLost:
            self._refused()
        except _OtherCodeNeeded as error:
            self._postpone(error.__cause__ or error)
        except Interrupted as interrupt:
            if not self._began_transaction:  # The time went on waiting for the database, so no try is used.
                raise ClaimLost from interrupt
            late = TimeoutError(f"The step ran for more than {timeout:g} s. Slow work belongs in self.call().")
            late.__cause__ = interrupt
            self._fail(late)
        except USER_ERRORS as failure:
            self._log(logging.WARNING, "failure", exc_info=failure)
            self._fail(failure)
        else:
            if may_wait and self.could_wait:
                self.unwritten, self._ended = changes, time.monotonic()
                return True
            self.report(changes)
        return False

    def report(self, changes: Changes) -> None:
        """Count and log a success that has been committed."""
        self.shift.count(succeeded=1, waited=self._waited)
        self._log(logging.DEBUG, "success")
        changes.log()

    def _try(self, may_wait: bool) -> Changes:
        self._began_transaction = True
        changes = self.unwritten or self._run_step()
        self.could_wait = self.seconds < QUICK and db.is_untouched()
        if not (may_wait and self.could_wait):
            changes.write(last=True)
        return changes

    def _run_step(self) -> Changes:
        unit = self.unit
        if unit.branches:  # It was retried after what it waited for had failed, so it only pauses again.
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
        changes.writes.finish(self.job)
        if branches:
            changes.pause(
                unit, [self._begin_waiting(branch, changes.time) for branch in branches], stored, self.seconds
            )
        else:
            changes.complete(unit, stored, self.seconds)
        return changes

    def _arguments(self) -> list[Event]:
        received = self.unit.received
        if not (received and _takes_event(self.method, optional=received["type"] != TIMEOUT)):
            return []
        # A copy, so that the event that is kept is the one that was sent.
        data = awaited.result_of(received) if "data_in" in received else copy.deepcopy(received.get("data"))
        return [Event.from_stored(received | {"data": data})]

    def _begin_waiting(self, branch: Stored, now: float) -> Stored:
        """Fix a branch's deadline, or start and watch its work. Return it as it is to be stored."""
        if branch["type"] not in (TIMEOUT, ENDED):
            return branch
        if context := (self.unit.received or {}).get("context"):  # What follows from an event is logged as part of it.
            branch = branch | {"context": context}
        if branch["type"] == TIMEOUT:
            return branch | {"at": now + branch["after"] if "after" in branch else max(branch["at"], now)}
        return awaited.watch(branch, self.unit)

    def _postpone(self, error: BaseException) -> None:
        """Try this unit again later, perhaps on another cluster.

        Reporting its code as missing would also hold back the other units of its class, which this code can read.
        """
        if self.job.snoozes >= MOST_SNOOZES:
            self._fail(error, may_retry=False)
            return
        log.event("code.missing", "Leaving %s to other clusters: %s", str(self.unit), error, level=logging.WARNING)
        later = lanes.POSTPONE_BY.total_seconds()
        self.shift.retry_until_connected(
            lambda: queue.requeue(self.job, due_at=clock.time() + later, snoozes=self.job.snoozes + 1)
        )

    def _refused(self) -> None:
        try:
            # The unit had changed, or the job's claim was lost. If the step did that itself, by cancelling its unit,
            # the rollback has undone it and this write succeeds. If someone else did, this is refused as well.
            self._fail(RuntimeError("A step cannot cancel its own unit. Return nothing to end it."), may_retry=False)
        except ClaimLost:
            log.event("step.refused", "%s was cancelled or taken over, so its step was rolled back", str(self.unit))
            raise

    def _fail(self, error: BaseException, *, may_retry: bool = True) -> None:
        rule, seconds = self.cls.retry if may_retry else None, self.seconds
        again = next_try(error, rule, tries=self.job.tries, job=self.job, shift=self.shift)

        def record() -> Changes:
            # Under `drain` this makes a savepoint, so that `ClaimLost` does not undo the test's transaction.
            with atomic():
                changes = Changes()
                changes.writes.finish(self.job)
                if again is None:
                    changes.fail(self.unit, describe(error), seconds)
                else:
                    changes.try_later(
                        self.unit, describe(error), seconds, again.wait, self.job.tries + again.uses_a_try
                    )
                changes.write()
                return changes

        changes = self.shift.retry_until_connected(record)
        if again:
            tracing.note_error(error)
        else:
            report_failure(self.job.code, error)
        changes.log()
        self.shift.count(failed=1)
        self.shift.report_error(error)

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
