"""Decides what an answer means, and runs the feed's own code on it."""

import logging
from functools import partial
from typing import Any

from logging_json import Logger
from logging_json.context import job_context
from pulling.errors import BadStatus, PullError, Throttled
from pulling.feed import Feed
from pulling.headers import LONGEST_RETRY_AFTER, retry_after
from pulling.response import Response
from pulling.running.envelope import Envelope
from pulling.running.flight import Flight, Outcome
from pulling.running.reporting import Reporter
from pulling.running.settling import end, end_and_chain
from scheduled_actions.engine import clock, db, lanes, queue
from scheduled_actions.engine.errors import USER_ERRORS, ClaimLost, describe
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift, call

log = Logger("pulling")
FALLBACK_PAUSE = Retry(times=20, delay=2, max_delay=300)  # For a throttle that does not say how long. Then tries count.


class Handling:
    """Serves one thread. It gives each flight its outcome, and settles those whose handler wrote to the database."""

    def __init__(self, shift: Shift) -> None:
        self.shift = shift
        self.envelope = Envelope(lazy=not shift.offline)
        self._reporter = Reporter()
        self._errors: tuple[type[BaseException], ...] = USER_ERRORS if shift.offline else (BaseException,)

    def handle(self, flight: Flight) -> None:
        with job_context(flight.job.context, feed=flight.feed.dotted_path):
            try:
                if error := flight.error or flight.fetch.error or self._take_response(flight):
                    self.envelope.close()
                    self._fail(flight, error)
            except ClaimLost:
                flight.outcome, flight.settled = Outcome.LOST, True
            self._reporter.log_outcome(flight)

    def _take_response(self, flight: Flight) -> BaseException | None:
        response: Any = flight.fetch.response
        response.request = flight.request
        status = flight.http_status = response.status
        flight.size, flight.elapsed = len(response.content), response.elapsed
        if status == 304 and flight.validator and flight.conditions:
            flight.outcome = Outcome.SUCCEEDED
        elif status == 401 and flight.fetch.credentials and not flight.renewed and _not_acted_on(flight):
            flight.outcome, flight.renewed = Outcome.RENEW, True
        elif not 200 <= status < 300:
            return BadStatus(response)
        else:
            try:
                if flight.feed.atomic:
                    self.shift.transact(partial(self._in_transaction, flight, response), self.envelope)
                else:
                    self.envelope.close()
                    _run_feed(flight, response)
            except ClaimLost:
                raise
            except self._errors as error:
                flight.settled = False
                return error
        return None

    def _in_transaction(self, flight: Flight, response: Response) -> None:
        flight.settled = False  # By a try whose commit then failed.
        _run_feed(flight, response)
        if not self.envelope.touched:
            return
        if not flight.keeps_response and self.envelope.chain():
            end_and_chain(flight)
        else:
            end([flight])

    def _fail(self, flight: Flight, error: BaseException) -> None:
        flight.error, flight.pause = error, _pause(flight, error)
        throttled = isinstance(error, Throttled) or (isinstance(error, BadStatus) and error.status == 429)
        may_resend = flight.repeatable or _was_refused(flight, error, throttled=throttled)
        if may_resend and throttled and flight.job.snoozes < FALLBACK_PAUSE.times:
            flight.outcome = Outcome.THROTTLED
            return
        rule = flight.feed.retry
        if may_resend and rule and not (flight.for_poll or lanes.cut_short(flight.job)):
            passing = error.retryable if isinstance(error, PullError) else db.is_passing(error)
            wait = rule.next_wait(error, flight.tries + 1, by_default=passing)
            if wait is not None:
                flight.outcome, flight.wait = Outcome.RETRY, wait
                return
        flight.outcome = Outcome.FAILED
        if not isinstance(error, PullError):
            self.shift.report(error)
        # Past the limit of crashes, it may be `on_error` itself that kills.
        if (
            flight.feed.on_error is not Feed.on_error
            and not flight.for_poll
            and flight.job.crashes <= lanes.MOST_CRASHES
        ):
            self._tell(flight, error)

    def _tell(self, flight: Flight, error: BaseException) -> None:
        def in_transaction() -> None:
            if not queue.still_held([flight.job]):
                raise ClaimLost
            call(flight.feed().on_error, flight.request, error)
            end([flight])

        try:
            if flight.feed.atomic:
                self.shift.transact(in_transaction)
            else:
                call(flight.feed().on_error, flight.request, error)
        except ClaimLost:
            raise
        except self._errors as second:
            flight.settled = False
            text = "on_error of %s failed: %s"
            log.event(
                "hook.failed", text, flight.feed.dotted_path, flight.redact(describe(second)), level=logging.ERROR
            )
            self.shift.report(second)


def _run_feed(flight: Flight, response: Response) -> None:
    feed = flight.feed()
    if flight.feed.check is not Feed.check:
        call(feed.check, response)
    flight.accepted = True
    if not flight.for_poll:
        call(feed.on_response, response)
    flight.outcome = Outcome.SUCCEEDED


def _not_acted_on(flight: Flight) -> bool:
    """Say whether a refusal clears the request: one that comes after a redirect says nothing of the first hop."""
    return flight.repeatable or not flight.fetch.redirected


def _was_refused(flight: Flight, error: BaseException, *, throttled: bool) -> bool:
    if throttled or (isinstance(error, BadStatus) and error.status == 401):
        return _not_acted_on(flight) and not flight.accepted
    return isinstance(error, PullError) and not error.sent and flight.http_status in (None, 401)


def _pause(flight: Flight, error: BaseException) -> float | None:
    fallback = FALLBACK_PAUSE.wait_after(flight.job.snoozes + 1)
    if isinstance(error, Throttled):
        return (
            min(error.seconds, 4 * LONGEST_RETRY_AFTER) if error.seconds is not None and error.seconds > 0 else fallback
        )
    if isinstance(error, BadStatus):
        asked = retry_after(error.response.headers, clock.now())
        return fallback if not asked and error.status == 429 else asked
    return None
