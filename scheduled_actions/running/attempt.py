"""One try of one execution: running it, recording how it ended, and telling its listeners."""

import inspect
import logging
import time
from functools import partial
from typing import Any, NamedTuple

from django.dispatch import Signal

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions import signals
from scheduled_actions.context import ExecutionContext
from scheduled_actions.definitions import Action, ExecutionListener, actions, listeners
from scheduled_actions.engine import clock, queue
from scheduled_actions.engine.code import AND, load_function
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import USER_ERRORS, Interrupted, Verdict, WorkerLost, describe
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift, call
from scheduled_actions.engine.storable import as_json
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.running import health
from scheduled_actions.running.journal import Journal
from scheduled_actions.running.order import FUNCTION, LANE, Order
from scheduled_actions.subprocesses import CommandFailed

log = Logger("scheduled_actions")
Status = Execution.Status
MAILED_LOG = 4000  # Characters.
HOOKS = {
    Status.RUNNING: ("on_start", signals.execution_started),
    Status.QUEUED: ("on_retry", signals.execution_retrying),
    Status.COMPLETED: ("on_complete", signals.execution_completed),
    Status.CANCELLED: ("on_cancel", signals.execution_cancelled),
} | dict.fromkeys(Execution.BAD, ("on_error", signals.execution_failed))


class Code(NamedTuple):
    action: Any  # An `Action` subclass, or a plain function.
    listeners: list[type[ExecutionListener]]


def resolve(code: str) -> Code:
    """Find all the code that a job names, or raise `CodeMissing`."""
    first, *others = code.split(AND)
    found = [_function(path) or listeners.get(path) for path in others]
    return Code(
        _function(first) or actions.get(first),
        [each for each in found if isinstance(each, type) and issubclass(each, ExecutionListener)],
    )


def _function(path: str) -> Any:
    return load_function(path.removeprefix(FUNCTION)) if path.startswith(FUNCTION) else None


class Attempt:
    def __init__(self, shift: Shift, job: Claimed, code: Code) -> None:
        self.shift, self.job, self.code = shift, job, code
        self.order = Order.read(job.ref, job.payload)
        self.journal = Journal(self.order.execution, job.tries + 1, offline=shift.offline)
        self.context = ExecutionContext(self.order, job.tries + 1, self.journal, self._stopped, offline=shift.offline)
        self.status = Status.RUNNING
        self.result: Any = None
        self.error: BaseException | None = None
        self.seconds: float | None = None

    def logging(self) -> job_context:
        return job_context(self.job.context, execution=self.order.execution, action=self.order.name)

    def run(self) -> None:
        if self.job.tries:
            self.shift.persist(self.journal.carry_over)
        self._tell()
        began = time.monotonic()
        try:
            self.result = self.shift.guard(self.job, self._execute, self.order.timeout, cancellable=True)
            self.status = Status.COMPLETED
        except Interrupted as interrupt:
            self.cut_short(interrupt.verdict, interrupt)
        except BaseException as error:
            if self.shift.offline and not isinstance(error, USER_ERRORS):
                raise
            ended_well = isinstance(error, SystemExit) and not error.code  # As scripts do.
            self.status, self.error = (Status.COMPLETED, None) if ended_well else (Status.FAILED, error)
            self.result = error.result if isinstance(error, CommandFailed) else None
        self.seconds = time.monotonic() - began

    def cut_short(self, verdict: int, interrupt: Interrupted | None = None) -> None:
        if verdict == Verdict.CANCELLED:
            self.status = Status.CANCELLED
        elif verdict == Verdict.TIMED_OUT:
            self.status = Status.TIMED_OUT
            what = f"its timeout of {self.order.timeout:g} s" if self.order.timeout else "a listener's deadline"
            self.error = TimeoutError(f"It ran past {what}, and was stopped.")
            self.error.__traceback__ = interrupt.__traceback__ if interrupt else None  # Where it was when it stopped.
        else:
            self.status, self.error = Status.LOST, WorkerLost()

    @property
    def is_plain(self) -> bool:
        """Say whether it completed with nobody to tell and nothing to keep but its result."""
        heard = self.code.listeners or signals.execution_completed.receivers
        return self.status == Status.COMPLETED and not heard and not self.journal.used

    def end(self) -> None:
        """Record the outcome or queue another try, then tell the listeners; unless the claim is lost."""
        wait = self._retry_wait()
        status = self.shift.persist(partial(self._record, wait))
        self.journal.unsaved = False
        if status is None:
            log.event("execution.refused", "%s is no longer this worker's", self.order.name, level=logging.WARNING)
            return
        self.status = status
        self.announce()
        self._tell()
        if status == Status.FAILED and self.error and not self.order.handled:
            self.shift.report(self.error)

    def announce(self) -> None:
        bad, retrying = self.status in Execution.BAD, self.status == Status.QUEUED
        log.event(
            "execution.retrying" if retrying else "execution.ended",
            "%s: %s",
            self.order.name,
            "to be tried again" if retrying else self.status.value,
            level=logging.ERROR if bad else logging.WARNING if retrying else logging.INFO,
            outcome="failure" if bad or retrying else "success" if self.status == Status.COMPLETED else "unknown",
            duration=self.seconds,
            exc_info=self.error,
        )
        if not retrying:
            waited = clock.time() - (self.seconds or 0) - self.job.due_at
            self.shift.count(succeeded=not bad, failed=bad, waited=waited)

    def _execute(self) -> Any:
        action = self.code.action
        if isinstance(action, type) and issubclass(action, Action):
            return as_json(call(action().execute, self.context))
        wants_key = "idempotency_key" in inspect.signature(action).parameters
        return as_json(
            call(action, **({"idempotency_key": self.order.key} if wants_key else {}) | self.order.parameters)
        )

    def _stopped(self) -> bool:
        return self.status == Status.CANCELLED or self.shift.was_stopped(self.job)

    def _retry_wait(self) -> float | None:
        if not (self.error and self.order.retry) or self.job.crashes > 2:  # The rule itself may be what kills.
            return None
        stored, error = dict(self.order.retry), self.error

        def decide() -> float | None:
            declared = stored.pop("declared_when", False)
            rule = Retry.from_json(stored)
            if declared:
                rule = Retry(**vars(rule) | {"when": self.code.action.retry_when})
            return rule.next_wait(error, self.job.tries + 1)

        return self.shift.call_hook(self.job, decide)

    def _record(self, wait: float | None) -> Status | None:
        with transaction():
            # Admission locks the instance before its jobs, so this does too.
            instance = ActionInstance.objects.locked().filter(pk=self.order.instance or 0).first()
            if (held := queue.hold(self.job)) is None:
                return None
            status = Status.CANCELLED if held.cancelled else self.status
            error = describe(self.error) if self.error else ""
            values = self.journal.values() | {"error": error, "result": self.result}
            if wait is not None and status != Status.CANCELLED:
                status = Status.QUEUED
                due_at = clock.time() + wait
                queue.requeue(self.job, due_at=due_at, lane=LANE, tries=self.job.tries + 1, expires_at=None)
            else:
                values["ended_at"] = clock.now()
                queue.finish([self.job])
            Execution.objects.filter(pk=self.order.execution).update(status=status, **values)
            if instance:
                log_tail = values.get("log", "")[-MAILED_LOG:]
                health.record(instance, self.order.execution, status, f"{error}\n\n{log_tail}".strip())
            return status

    def _tell(self) -> None:
        method, signal = HOOKS[self.status]
        if not (self.code.listeners or signal.receivers):
            return
        vars(self.context).pop("execution", None)  # What was read before is out of date.
        extra = {"error": self.error} if method in ("on_error", "on_retry") else {}
        for listener in self.code.listeners:
            self.shift.call_hook(self.job, partial(self._call_listener, listener, method, *extra.values()))
        self.shift.call_hook(self.job, partial(self._send, signal, extra))

    def _call_listener(self, listener: type[ExecutionListener], method: str, *arguments: Any) -> Any:
        return getattr(listener(), method)(self.context, *arguments)

    def _send(self, signal: Signal, extra: dict[str, Any]) -> None:
        signal.send_robust(self.code.action, context=self.context, **extra)
