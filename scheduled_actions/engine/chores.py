"""Chores: brief, durable jobs of our own, such as sending mail, that the dispatcher may not do itself."""

import json
import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.code import load_function, path_of
from scheduled_actions.engine.db import is_passing, transaction
from scheduled_actions.engine.errors import USER_ERRORS
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift

log = Logger(__name__)
RETRY = Retry(times=30, delay=15)  # About a day.


def later(function: Callable[..., None], **keywords: Any) -> None:
    """Have a worker call a module-level function after the current transaction commits; again if it raises."""
    queue.enqueue(ChoreLane.name, [{"code": path_of(function), "payload": json.dumps(keywords)}])


def each(function: Callable[[Any], None], items: list[Any]) -> None:
    """Have a worker call a function with each item. One that raises or hangs is logged, and the rest go on."""
    queue.enqueue(ChoreLane.name, [{"code": path_of(function), "payload": json.dumps(items)}])


class ChoreLane(lanes.SerialLane):
    name = "chores"
    borrows = True

    def resolve(self, job: Claimed) -> Callable[..., None]:
        return load_function(job.code)

    def run(self, shift: Shift, job: Claimed, code: Callable[..., None]) -> None:
        if isinstance(payload := json.loads(job.payload), list):
            self._run_each(shift, job, code, payload)
            return
        try:
            if error := lanes.cut_short(job):
                raise error
            shift.guard(job, lambda: code(**payload), conf().HANDLER_TIMEOUT)
        except USER_ERRORS as failure:
            _log_failure(job, failure)
            if (wait := RETRY.next_wait(failure, job.tries + 1)) is not None:
                shift.persist(lambda: queue.requeue(job, due_at=clock.time() + wait, tries=job.tries + 1))
                return
        shift.persist(lambda: queue.finish([job]))

    def _run_each(self, shift: Shift, job: Claimed, code: Callable[[Any], None], items: list[Any]) -> None:
        if job.verdict and len(items) > 1:  # Its worker died at one of them, which will now be alone.
            shift.persist(partial(_split, job, code, items))
            return
        done = 0
        try:
            if error := lanes.cut_short(job):
                raise error
            for item in items:
                shift.guard(job, partial(code, item), conf().HANDLER_TIMEOUT)
                done += 1
        except USER_ERRORS as failure:
            _log_failure(job, failure)
            done += not is_passing(failure)
        rest = items[done:]
        shift.persist(lambda: queue.requeue(job, payload=json.dumps(rest)) if rest else queue.finish([job]))


def _split(job: Claimed, code: Callable[[Any], None], items: list[Any]) -> None:
    with transaction():
        if queue.finish([job]):
            for item in items:
                each(code, [item])


def _log_failure(job: Claimed, failure: BaseException) -> None:
    log.event("chore.failed", "%s failed", job.code, level=logging.ERROR, outcome="failure", exc_info=failure)
