"""Chores: brief, durable jobs of our own, such as sending mail, that the dispatcher may not do itself."""

import json
import logging
from collections.abc import Callable
from typing import Any

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.code import load_function, path_of
from scheduled_actions.engine.errors import USER_ERRORS
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift

log = Logger(__name__)
RETRY = Retry(times=30, delay=15)  # About a day.


def later(function: Callable[..., None], **keywords: Any) -> None:
    """Have a worker call a module-level function after the current transaction commits; again if it raises."""
    queue.enqueue(ChoreLane.name, [{"code": path_of(function), "payload": json.dumps(keywords)}])


class ChoreLane(lanes.SerialLane):
    name = "chores"
    borrows = True

    def resolve(self, job: Claimed) -> Callable[..., None]:
        return load_function(job.code)

    def run(self, shift: Shift, job: Claimed, code: Callable[..., None]) -> None:
        try:
            if error := lanes.cut_short(job):
                raise error
            shift.guard(job, lambda: code(**json.loads(job.payload)), conf().HANDLER_TIMEOUT)
        except USER_ERRORS as failure:
            log.event("chore.failed", "%s failed", job.code, level=logging.ERROR, outcome="failure", exc_info=failure)
            if (wait := RETRY.next_wait(failure, job.tries + 1)) is not None:
                shift.persist(lambda: queue.requeue(job, due_at=clock.time() + wait, tries=job.tries + 1))
                return
        shift.persist(lambda: queue.finish([job]))
