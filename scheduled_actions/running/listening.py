"""Tells listeners and signal receivers about an execution.

They hear of the end of a try at least once. The transaction that saves that end also inserts a notice: a job that the
same worker holds while it calls them, and then deletes. If the worker dies first, the notice is rescued like any job,
and `NoticeLane` calls them.
"""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

from logging_json import Logger
from scheduled_actions import signals
from scheduled_actions.context import ExecutionContext
from scheduled_actions.definitions import ExecutionFailed
from scheduled_actions.engine import (
    ClaimedJob,
    Job,
    Shift,
    WorkerLost,
    bulk,
    clock,
    db,
    failures,
    job_scope,
    lanes,
    queue,
    report_failure,
    send_signal,
)
from scheduled_actions.jobs import NOTICE_LANE
from scheduled_actions.models import Execution
from scheduled_actions.running.code import Code, resolve
from scheduled_actions.running.execution_log import ExecutionLog
from scheduled_actions.running.payload import ExecutionPayload

log = Logger("scheduled_actions")
Status = Execution.Status
HOOKS: dict[str, tuple[str, Any]] = {
    Status.RUNNING: ("on_start", signals.execution_started),
    Status.QUEUED: ("on_retry", signals.execution_retrying),
    Status.COMPLETED: ("on_complete", signals.execution_completed),
    Status.CANCELLED: ("on_cancel", signals.execution_cancelled),
    **dict.fromkeys(Execution.BAD, ("on_error", signals.execution_failed)),
}
ERRORS: dict[str, type[Exception]] = {Status.TIMED_OUT: TimeoutError, Status.LOST: WorkerLost}


def anyone_listens(payload: ExecutionPayload, status: str) -> bool:
    return bool(payload.listeners or HOOKS[status][1].receivers)


def tell(
    shift: Shift,
    job: ClaimedJob,
    code: Code,
    context: ExecutionContext,
    status: str,
    error: BaseException | None,
    only: int | None = None,
) -> None:
    """Call each listener and then send the signal; or, of those calls, make `only` the one with this index."""
    method, signal = HOOKS[status]
    extra = {"error": error} if method in ("on_error", "on_retry") else {}

    def call_listener(listener: type) -> Any:
        return getattr(listener(), method)(context, *extra.values())

    def send() -> None:
        send_signal(signal, code.action, context=context, **extra)

    vars(context).pop("execution", None)  # What was read before is out of date.
    hooks: list[Callable[[], Any]] = [partial(call_listener, listener) for listener in code.listeners]
    for index, hook in enumerate([*hooks, send]):
        if only in (None, index):
            shift.call_hook(job, hook)


class Notice(NamedTuple):
    """How a try ended. The fields' names are the keys of the JSON that the notice's job stores."""

    execution: int
    attempt: int
    payload: str  # That of the execution's job.
    status: str  # The execution's, which is QUEUED if another try follows.
    outcome: str  # The try's.
    error: str
    only: int | None = None  # See `tell`.

    @classmethod
    def read(cls, stored: str) -> Self:
        """Ignore unknown keys, which a newer version may have written."""
        return cls(**{key: value for key, value in json.loads(stored).items() if key in cls._fields})

    def enqueue(self, source: ClaimedJob | Job) -> None:
        """Queue its job, with the code and the log context of another."""
        queue.enqueue(NOTICE_LANE, [self._row(source)])

    def insert_claimed(self, source: ClaimedJob, shift: Shift) -> ClaimedJob:
        """Insert its job under the claim that this shift had on the execution's, and wake nobody for it."""
        claim = {"state": Job.State.RUNNING, "cluster": shift.cluster, "shift": shift.token, "claim": source.claim}
        (pk,) = bulk.insert(Job, [self._row(source) | claim], lane=NOTICE_LANE, due_at=clock.now())
        return source._replace(id=pk, key=None, ref=None, batch=None)

    def _row(self, source: ClaimedJob | Job) -> bulk.Values:
        return {"code": source.code, "context": source.context, "payload": bulk.dumps(self._asdict())}


class NoticeLane(lanes.SerialLane):
    """Delivers the notices that the worker which ran the try did not."""

    name = NOTICE_LANE
    brief = True
    traced = False

    def resolve(self, job: ClaimedJob) -> Code:
        return resolve(job.code)

    def run(self, shift: Shift, job: ClaimedJob, code: Code) -> None:
        notice = Notice.read(job.payload)
        if notice.only is None and code.listeners:
            shift.retry_until_connected(partial(_split, job, notice, len(code.listeners) + 1))
            return
        payload = ExecutionPayload.read(notice.payload)
        with job_scope(job, execution=notice.execution, action=payload.name):
            if failure := failures.error_from_last_try(job):
                report_failure(job.code, failure)
                log.event("hook.failed", "A callback for %s failed", job.code, level=logging.ERROR, exc_info=failure)
            else:
                lines = ExecutionLog(notice.execution, notice.attempt, None)
                context = ExecutionContext(
                    payload, lines, lambda: notice.status == Status.CANCELLED, offline=shift.offline
                )
                # The exception itself went with the worker that caught it.
                error = ERRORS.get(notice.outcome, ExecutionFailed)(notice.error)
                tell(shift, job, code, context, notice.status, error, notice.only)
        shift.retry_until_connected(lambda: queue.finish([job]))


def _split(job: ClaimedJob, notice: Notice, calls: int) -> None:
    """Make a job for each call. If it is a listener that kills workers, the others are then told all the same."""
    with db.transaction():
        if queue.finish([job]):
            for index in range(calls):
                notice._replace(only=index).enqueue(job)
