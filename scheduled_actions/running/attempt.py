"""One try of one execution: running it, recording how it ended, and telling its listeners."""

import inspect
import logging
import time
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from logging_json import Logger
from scheduled_actions.batches import joining
from scheduled_actions.context import ExecutionContext
from scheduled_actions.definitions import Action
from scheduled_actions.engine import (
    ClaimedJob,
    Interrupted,
    NextTry,
    Retry,
    Shift,
    StopReason,
    WorkerLost,
    call,
    clock,
    db,
    describe,
    job_scope,
    members,
    next_try,
    queue,
    report_failure,
    storable,
    tracing,
)
from scheduled_actions.jobs import LANE, execution_id
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.running import admission, health, instance_code, listening
from scheduled_actions.running.code import Code
from scheduled_actions.running.execution_log import ExecutionLog, save_soon
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.subprocesses import CommandFailed

log = Logger("scheduled_actions")
Status = Execution.Status
OUTCOMES = {Status.COMPLETED: members.SUCCEEDED, Status.CANCELLED: members.CANCELLED}  # Any other end is a failure.
MAILED_LOG = 4000  # The characters from the end of its log that the mail about a failure quotes.


class Attempt:
    lane = LANE  # Where a further try is queued.

    def __init__(self, shift: Shift, job: ClaimedJob, code: Code) -> None:
        self.shift, self.job, self.code = shift, job, code
        self.execution = execution_id(job.ref)
        self.payload = ExecutionPayload.read(job.payload)
        # Under `drain`, the saving thread's connection could not see the rows of the test's transaction.
        self.log = ExecutionLog(self.execution, job.tries + 1, None if shift.offline else save_soon)
        self.context = ExecutionContext(self.payload, self.log, self._stopped, offline=shift.offline)
        self.status = Status.RUNNING
        self.result: Any = None
        self.error: BaseException | None = None
        self.seconds: float | None = None
        self._span = tracing.start(job, self.lane)
        self._notice: ClaimedJob | None = None  # Ours from when the end is saved until the listeners have been told.

    def scope(self) -> AbstractContextManager[Any]:
        """Return the context in which to call `run`, `end` and `report`."""
        return job_scope(self.job, self._span, execution=self.execution, action=self.payload.name)

    def run(self) -> None:
        if self.job.tries:
            self.shift.retry_until_connected(self.log.carry_over)
        if listening.anyone_listens(self.payload, self.status):
            self._tell(self.job)
        began = time.monotonic()
        try:
            code = self._execute_as_member if self.job.batch else self._execute
            self.result = self.shift.run_user_code(self.job, code, self.payload.timeout, cancellable=True)
            self.status = Status.COMPLETED
        except Interrupted as interrupt:
            self.cut_short(interrupt.stop_reason, interrupt)
        except self.shift.recorded_errors as error:
            ended_well = isinstance(error, SystemExit) and not error.code  # A script may end with `sys.exit(0)`.
            self.status, self.error = (Status.COMPLETED, None) if ended_well else (Status.FAILED, error)
            self.result = error.result if isinstance(error, CommandFailed) else None
        self.seconds = time.monotonic() - began
        self.end_span()

    def cut_short(self, stop_reason: int, interrupt: Interrupted | None = None) -> None:
        """Set the status and error of a try that was stopped, or whose worker died."""
        if stop_reason == StopReason.CANCELLED:
            self.status = Status.CANCELLED
        elif stop_reason == StopReason.TIMED_OUT:
            self.status = Status.TIMED_OUT
            what = f"its timeout of {self.payload.timeout:g} s" if self.payload.timeout else "a listener's deadline"
            self.error = TimeoutError(f"It ran past {what}, and was stopped.")
            self.error.__traceback__ = interrupt.__traceback__ if interrupt else None  # Where it was when it stopped.
        else:
            self.status, self.error = Status.LOST, WorkerLost()

    def end_span(self) -> None:
        """Call it in `scope`. Lines that are logged there later still have the span's ids."""
        if self._span:
            if self.error:
                tracing.note_error(self.error)
            self._span.end()

    @property
    def only_has_a_result(self) -> bool:
        """Say whether it completed with nobody to tell, no run to let go, and nothing to keep but its result."""
        more_to_do = self.log.used or self.payload.was_held or listening.anyone_listens(self.payload, self.status)
        return self.status == Status.COMPLETED and not more_to_do

    def end(self) -> None:
        """Record the outcome or queue another try, then tell the listeners; unless the claim is lost."""
        again = self._next_try()
        status = self.shift.retry_until_connected(partial(self._record, again))
        self.log.unsaved = False
        if status is None:
            self.report_refusal()
            if self._notice:  # The end may have been saved after all, by a commit whose answer never came.
                self.shift.release([self._notice])
            return
        self.status = status
        if self.error and status in Execution.BAD:
            report_failure(self.job.code, self.error)
        self.report()
        if notice := self._notice:
            self._tell(notice)
            self.shift.retry_until_connected(lambda: queue.finish([notice]))
        if status == Status.FAILED and self.error and not self.payload.handled:
            self.shift.report_error(self.error)

    def report(self) -> None:
        """Log and count an end that has been recorded."""
        bad, retrying = self.status in Execution.BAD, self.status == Status.QUEUED
        log.event(
            "execution.retrying" if retrying else "execution.ended",
            "%s: %s",
            self.payload.name,
            "to be tried again" if retrying else self.status.value,
            level=logging.ERROR if bad else logging.WARNING if retrying else logging.INFO,
            outcome="failure" if bad or retrying else "success" if self.status == Status.COMPLETED else "unknown",
            duration=self.seconds,
            exc_info=self.error,
        )
        if not retrying:
            waited = clock.time() - (self.seconds or 0) - self.job.due_at
            self.shift.count(succeeded=not bad, failed=bad, waited=waited)

    def report_refusal(self) -> None:
        log.event("execution.refused", "%s is no longer this worker's", self.payload.name, level=logging.WARNING)

    def _execute(self) -> Any:
        action = self.code.action
        if isinstance(action, type) and issubclass(action, Action):
            return storable.as_json(call(action().execute, self.context))
        wants_key = "idempotency_key" in inspect.signature(action).parameters
        return storable.as_json(
            call(action, **({"idempotency_key": self.payload.key} if wants_key else {}) | self.payload.parameters)
        )

    def _execute_as_member(self) -> Any:
        with joining.acting_as(joining.Asker(frozenset([self.job.batch]))):
            return self._execute()

    def _stopped(self) -> bool:
        return self.status == Status.CANCELLED or self.shift.was_stopped(self.job)

    def _next_try(self) -> NextTry | None:
        if not (self.error and self.payload.retry):
            return None
        # An action's own writes are not rolled back, so only its rule can allow another try.
        return next_try(
            self.error, self._retry_rule, tries=self.job.tries, repeatable=False, job=self.job, shift=self.shift
        )

    def _retry_rule(self) -> Retry:
        stored = dict(self.payload.retry or {})
        declared = stored.pop("declared_when", False)  # Its `when` could not be stored, and is on the action's class.
        rule = Retry.from_json(stored)
        return Retry(**vars(rule) | {"when": self.code.action.retry_when}) if declared else rule

    def _record(self, again: NextTry | None) -> Status | None:
        """Save the end of this try, and return the execution's new status; or None if the job's claim is lost."""
        with db.transaction():
            # Deleting an instance locks it and then waits for its jobs, so the reverse order here could deadlock.
            pk = self.payload.instance
            instance = ActionInstance.objects.locked().filter(pk=pk).first() if pk else None
            if (held := queue.hold(self.job)) is None:
                return None
            status = Status.CANCELLED if held.cancelled else self.status
            error = describe(self.error) if self.error else ""
            values = self.log.values() | {"error": error, "result": self.result}
            if again and status != Status.CANCELLED:
                status = Status.QUEUED
                due_at = clock.time() + again.wait
                queue.requeue(self.job, due_at=due_at, lane=self.lane, tries=self.job.tries + 1, expires_at=None)
                if instance:  # An edit of it passes over a job that is running.
                    instance_code.update_jobs(instance, Job.objects.filter(pk=self.job.id))
            else:
                values["ended_at"] = clock.now()
                queue.finish([self.job], OUTCOMES.get(status, members.FAILED), error)
                self._let_next_go(instance)
            Execution.objects.filter(pk=self.execution).update(status=status, **values)
            if instance:
                log_tail = values.get("log", "")[-MAILED_LOG:]
                health.record(instance, self.execution, status, f"{error}\n\n{log_tail}".strip())
            self._notice = None
            if listening.anyone_listens(self.payload, status):
                notice = listening.Notice(
                    self.execution, self.log.attempt, self.job.payload, status, self.status, error
                )
                self._notice = notice.insert_claimed(self.job, self.shift)
            return status

    def _let_next_go(self, instance: ActionInstance | None) -> None:
        if instance and self.payload.was_held:
            admission.release_next([instance.pk])

    def _tell(self, job: ClaimedJob) -> None:
        listening.tell(self.shift, job, self.code, self.context, self.status, self.error)
