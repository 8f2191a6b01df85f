"""The log lines of pulls. A quiet feed logs each; a busy one logs a sample, and says how many it left out."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass

from logging_json import Logger
from logging_json.context import job_context
from pulling.errors import PullError
from pulling.running.flight import Flight, Outcome

log = Logger("pulling")
WINDOW = 10.0
LINES = 10  # For each feed and outcome, in each window and handler thread. The rest are logged at DEBUG.
TRACED_LINES = 100  # For pulls that a request or a `log_context` asked for, which someone may search for.
EVENTS = {
    Outcome.SUCCEEDED: ("pull.ended", "succeeded", logging.INFO),
    Outcome.FAILED: ("pull.ended", "failed", logging.ERROR),
    Outcome.RETRY: ("pull.retrying", "will be tried again", logging.WARNING),
    Outcome.THROTTLED: ("pull.throttled", "was throttled", logging.WARNING),
    Outcome.RENEW: ("pull.unauthorized", "needs new credentials", logging.INFO),
    Outcome.LOST: ("pull.refused", "is no longer this worker's", logging.WARNING),
}


@dataclass(slots=True)
class Budget:
    renews_at: float = 0
    spent: int = 0
    left_out: int = 0


class Reporter:
    def __init__(self) -> None:
        self._budgets: defaultdict[tuple[object, ...], Budget] = defaultdict(Budget)

    def log_outcome(self, flight: Flight) -> None:
        traced = bool(flight.job.context) and (flight.job.ref is None or flight.for_poll)
        budget, now = self._budgets[flight.job.code, flight.outcome, traced], time.monotonic()
        if now > budget.renews_at:
            budget.renews_at, budget.spent = now + WINDOW, 0
        budget.spent += 1
        if budget.spent <= (TRACED_LINES if traced else LINES):
            _log(flight, None, budget.left_out or None)
            budget.left_out = 0
            _log_twins(flight)
        else:
            budget.left_out += 1
            if log.is_enabled_for(logging.DEBUG):
                _log(flight, logging.DEBUG, None)


def _log_twins(flight: Flight) -> None:
    """Tell whoever searches for a twin's request id which pull it rode on."""
    for twin in flight.jobs[1 : 1 + LINES]:
        if twin.context and twin.context != flight.job.context:
            with job_context(twin.context, feed=flight.feed.dotted_path):
                log.event("pull.merged", "%s rode on a twin's request", flight.request.shown_url, pull=flight.job.id)


def _log(flight: Flight, level: int | None, left_out: int | None) -> None:
    action, words, usual_level = EVENTS[flight.outcome or Outcome.LOST]
    # A traceback may quote the URL that a `log_url` is there to hide.
    as_text = isinstance(flight.error, PullError) or flight.request.log_url
    log.event(
        action,
        "%s %s %s%s",
        flight.request.method,
        flight.request.shown_url,
        words,
        f": {flight.error_text()}" if flight.error and as_text else "",
        level=level or usual_level,
        outcome="success" if flight.outcome is Outcome.SUCCEEDED else "failure",
        duration=flight.elapsed,
        exc_info=None if as_text else flight.error,
        status=flight.http_status,
        pull=flight.job.id,
        attempt=flight.job.tries + 1,
        lines_left_out=left_out,
    )
