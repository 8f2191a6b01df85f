"""Brief, durable jobs of our own, such as sending mail: work that may block, which the dispatcher must not."""

import inspect
import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, db, registry
from scheduled_actions.engine.errors import USER_ERRORS, CodeMissing
from scheduled_actions.engine.execution import failures, lanes
from scheduled_actions.engine.execution.reporting import report_failure
from scheduled_actions.engine.execution.retry import Retry
from scheduled_actions.engine.execution.scope import in_own_context
from scheduled_actions.engine.execution.shift import Shift
from scheduled_actions.engine.jobs import queue
from scheduled_actions.engine.jobs.queue import ClaimedJob

log = Logger(__name__)
RETRY = Retry(times=30, delay=15)  # About a day.


def later(function: Callable[..., None], **keywords: Any) -> None:
    """Have a worker call a `registry.internal_job` after the current transaction commits; again if it raises."""
    _enqueue(function, keywords)


def each(function: Callable[[Any], None], *lists: list[Any]) -> None:
    """Have a worker call a `registry.internal_job` with each item, in one job for each list.

    An item that fails is logged, and the rest go on.
    """
    _enqueue(function, *lists)


def _enqueue(function: Callable[..., None], *payloads: Any) -> None:
    names = {registered: name for name, registered in registry.internal_jobs.items()}
    queue.enqueue(InternalJobLane.name, [{"payload": json.dumps(each)} for each in payloads], code=names[function])


class InternalJobLane(lanes.SerialLane):
    name = "chores"  # Stored in rows, and shown in metrics.
    brief = True
    traced = False

    def resolve(self, job: ClaimedJob) -> Callable[..., None]:
        if job.code not in registry.internal_jobs:
            raise CodeMissing(f"No internal job is named {job.code}.")
        return registry.internal_jobs[job.code]

    def run(self, shift: Shift, job: ClaimedJob, code: Callable[..., None]) -> None:
        payload = json.loads(job.payload)
        if isinstance(payload, list):
            self._run_each(shift, job, code, payload)
        else:
            self._run_once(shift, job, code, payload)

    def _run_once(self, shift: Shift, job: ClaimedJob, code: Callable[..., None], stored: dict[str, Any]) -> None:
        # During a deploy, newer code may have stored arguments that this code does not know.
        keywords = {name: stored[name] for name in inspect.signature(code).parameters if name in stored}
        try:
            if error := failures.error_from_last_try(job):
                raise error
            shift.run_user_code(job, partial(code, **keywords), conf().HANDLER_TIMEOUT)
        except USER_ERRORS as failure:
            if failures.is_shortage(failure):
                shift.postpone(job, failure)
                return
            again = failures.next_try(failure, RETRY, tries=job.tries)
            _note_failure(job, failure, for_good=not again)
            if again:
                wait, tries = again.wait, job.tries + 1
                shift.retry_until_connected(lambda: queue.requeue(job, due_at=clock.time() + wait, tries=tries))
                return
        shift.retry_until_connected(lambda: queue.finish([job]))

    def _run_each(self, shift: Shift, job: ClaimedJob, code: Callable[[Any], None], items: list[Any]) -> None:
        if job.stop_reason and len(items) > 1:
            # Its worker died at one of the items. With a job for each, only that one will fail.
            shift.retry_until_connected(partial(_split, job, code, items))
            return
        done = 0
        try:
            if error := failures.error_from_last_try(job):
                raise error
            for item in items:
                shift.run_user_code(job, partial(in_own_context, code, item), conf().HANDLER_TIMEOUT)
                done += 1
        except USER_ERRORS as failure:
            if failures.is_shortage(failure):
                shift.postpone(job, failure, payload=json.dumps(items[done:]))
                return
            _note_failure(job, failure, for_good=True)
            done += 1
        rest = items[done:]
        shift.retry_until_connected(
            lambda: queue.requeue(job, payload=json.dumps(rest)) if rest else queue.finish([job])
        )


def _split(job: ClaimedJob, code: Callable[[Any], None], items: list[Any]) -> None:
    with db.transaction():
        if queue.finish([job]):
            for item in items:
                each(code, [item])


def _note_failure(job: ClaimedJob, failure: BaseException, *, for_good: bool) -> None:
    if for_good:
        report_failure(job.code, failure)
    log.event("chore.failed", "%s failed", job.code, level=logging.ERROR, outcome="failure", exc_info=failure)
