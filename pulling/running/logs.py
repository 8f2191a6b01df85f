"""The log lines of pulls. A quiet feed logs each; a busy one logs a sample, and says how many it left out."""

import logging
import time
from collections import defaultdict
from dataclasses import dataclass

from logging_json import Logger
from logging_json.context import job_context
from pulling.errors import PullError
from pulling.running.attempt import Outcome, PullAttempt, Result

log = Logger("pulling")
PERIOD = 10.0
LINES = 10  # For each feed and outcome, in each period and handler thread. The rest are logged at DEBUG.
TRACED_LINES = 100  # For pulls that a request or a `log_context` asked for, which someone may search for.
EVENTS = {
    Outcome.SUCCEEDED: ("pull.ended", "succeeded", logging.INFO),
    Outcome.FAILED: ("pull.ended", "failed", logging.ERROR),
    Outcome.RETRY: ("pull.retrying", "will be tried again", logging.WARNING),
    Outcome.POSTPONED: ("pull.retrying", "will be handled again", logging.WARNING),
    Outcome.THROTTLED: ("pull.throttled", "was throttled", logging.WARNING),
    Outcome.UNAUTHORIZED: ("pull.unauthorized", "needs new credentials", logging.INFO),
    Outcome.CLAIM_LOST: ("pull.refused", "is no longer this worker's", logging.WARNING),
}


@dataclass(slots=True)
class _Budget:
    renews_at: float = 0
    spent: int = 0
    left_out: int = 0


class PullLog:
    """Serves one thread."""

    def __init__(self) -> None:
        self._budgets: defaultdict[tuple[object, ...], _Budget] = defaultdict(_Budget)

    def write(self, result: Result) -> None:
        attempt, job = result.attempt, result.attempt.job
        # A schedule's pulls all carry the context of the one call that made the schedule, so they are not traced.
        traced = bool(job.context) and (job.ref is None or not attempt.is_for_the_feed)
        budget, now = self._budgets[job.code, result.decision.outcome, traced], time.monotonic()
        if now > budget.renews_at:
            budget.renews_at, budget.spent = now + PERIOD, 0
        budget.spent += 1
        if budget.spent <= (TRACED_LINES if traced else LINES):
            _log(result, None, budget.left_out or None)
            budget.left_out = 0
            _log_twins(attempt)
        else:
            budget.left_out += 1
            if log.is_enabled_for(logging.DEBUG):
                _log(result, logging.DEBUG, None)


def _log_twins(attempt: PullAttempt) -> None:
    """Tell whoever searches for a twin's request id which pull it was merged into."""
    for twin in attempt.twins[:LINES]:
        if twin.context and twin.context != attempt.job.context:
            with job_context(twin.context, feed=attempt.feed.dotted_path):
                log.event("pull.merged", "%s rode on a twin's request", attempt.request.shown_url, pull=attempt.job.id)


def _log(result: Result, level: int | None, left_out: int | None) -> None:
    request, job, outcome = result.attempt.request, result.attempt.job, result.decision.outcome
    action, words, usual_level = EVENTS[outcome]
    # A traceback may quote the URL that a `log_url` is there to hide.
    as_text = isinstance(result.error, PullError) or request.log_url
    log.event(
        action,
        "%s %s %s%s",
        request.method,
        request.shown_url,
        words,
        f": {result.error_text}" if result.error and as_text else "",
        level=level or usual_level,
        outcome="success" if outcome is Outcome.SUCCEEDED else "failure",
        duration=result.elapsed,
        exc_info=None if as_text else result.error,
        status=result.http_status,
        pull=job.id,
        attempt=job.tries + 1,
        lines_left_out=left_out,
    )
