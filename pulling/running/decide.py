"""Decides what follows a pull's error: another try, a pause, a wait for the provider, or failure."""

from collections.abc import Callable, Sequence

from pulling import errors
from pulling.allowances import Report
from pulling.feed import Feed
from pulling.headers import Headers
from pulling.running import outages
from pulling.running.attempt import Decision, Outcome, PullAttempt
from pulling.throttles import LONGEST_PAUSE, is_throttle, seconds_asked
from pulling.transport import Fetch, origin_of
from scheduled_actions.engine import Retry, clock, failures, next_try

# For a throttle that does not say how long it lasts. After `times` throttles, a pull's tries count again.
FALLBACK_PAUSE = Retry(times=20, delay=2, max_delay=300)
AFTER_AN_INTERRUPTION = 0.5  # For a request that its worker stopped, or had no resources for.
GATEWAY_STATUSES = (502, 503, 504)
NEW_FOR = 2.0  # The seconds for which credentials are too new to have merely run out.
RENEWALS_OF_OLDER_ONES = 3
MOST_RENEWALS = 20


def decide(fetch: Fetch, error: BaseException, *, accepted: bool, reports: Sequence[Report] = ()) -> Decision:
    """`accepted` says that the response passed the feed's `check`, so that the error is the handler's."""
    attempt: PullAttempt = fetch.tag
    if fetch.response and failures.is_shortage(error):
        if fetch.file is None:
            return _by_the_rule(attempt, error, Outcome.POSTPONED)
        if attempt.repeatable:  # A stream is too long to store.
            return _by_the_rule(attempt, error, Outcome.RETRY)
    pause, revoked = _pause_asked(attempt, error), isinstance(error, errors.Revoked)
    may_resend = attempt.repeatable or (not accepted and _was_not_acted_on(fetch, error, refused=pause > 0 or revoked))
    # Another origin, such as one that a redirect leads to, does not speak for the provider.
    from_provider = is_from_provider(fetch)
    provider_failed = from_provider and not accepted and not pause and _may_be_an_outage(error)

    if not may_resend:
        decision = Decision(Outcome.FAILED)
    elif pause and attempt.job.snoozes < FALLBACK_PAUSE.times:
        decision = Decision(Outcome.THROTTLED)
    elif revoked:
        decision = Decision(Outcome.RETRY)
    elif isinstance(error, errors.OutOfResources | errors.Interrupted):
        decision = Decision(Outcome.RETRY, AFTER_AN_INTERRUPTION)
    elif provider_failed and _waits_out_outage(attempt, error):
        now = clock.time()
        decision = Decision(Outcome.RETRY, outages.wait_since(attempt.job.outage_at or now, now))
    else:
        decision = _by_the_rule(attempt, error, Outcome.RETRY)

    if isinstance(error, errors.Throttled):
        return decision._replace(pause=pause, everyone=error.everyone)
    if not from_provider:
        return decision._replace(wait=max(decision.wait, pause), revoked=revoked)
    # A spent limit that names its resource holds back the feeds that drew on it, and needs no pause.
    holds_some = any(each.is_for_some_feeds and each.remaining < 1 and each.resets_in for each in reports)
    return decision._replace(pause=0 if holds_some else pause, provider_failed=provider_failed, revoked=revoked)


def needs_new_credentials(fetch: Fetch, error: BaseException, were_replaced: Callable[[], bool]) -> bool:
    """Say whether a request was refused for its credentials, and is to be sent again with others."""
    attempt: PullAttempt = fetch.tag
    held, renewals, now = attempt.access.credentials, attempt.job.renewals, clock.time()
    is_refusal = isinstance(error, errors.Unauthorized) or (_status(error) == 401 and is_from_provider(fetch))
    if not (held and is_refusal and (attempt.repeatable or not fetch.redirected)) or renewals >= MOST_RENEWALS:
        return False
    may_have_run_out = now > held.obtained_at + NEW_FOR and renewals < RENEWALS_OF_OLDER_ONES
    return not renewals or may_have_run_out or held.may_have_expired(now) or were_replaced()


def _by_the_rule(attempt: PullAttempt, error: BaseException, outcome: Outcome) -> Decision:
    has_rule = attempt.is_for_the_feed and not failures.error_from_last_try(attempt.job)
    by_default = isinstance(error, errors.PullError) and error.retryable
    following = next_try(error, attempt.feed.retry if has_rule else None, tries=attempt.tries, by_default=by_default)
    return Decision(outcome, following.wait, following.uses_a_try) if following else Decision(Outcome.FAILED)


def _pause_asked(attempt: PullAttempt, error: BaseException) -> float:
    """Return the seconds that a throttle lasts, or 0 if the error is none."""
    if isinstance(error, errors.Throttled):
        asked = min(error.seconds, LONGEST_PAUSE) if error.seconds and error.seconds > 0 else None
    elif (status := _status(error)) and is_throttle(status, headers := _headers(error), now := clock.now()):
        asked = seconds_asked(headers, now)
    else:
        return 0
    return asked or FALLBACK_PAUSE.wait_after(attempt.job.snoozes + 1)


def _status(error: BaseException) -> int | None:
    return error.status if isinstance(error, errors.BadStatus | errors.TooLarge) else None


def _headers(error: BaseException) -> Headers:
    assert isinstance(error, errors.BadStatus | errors.TooLarge)
    return error.response.headers if isinstance(error, errors.BadStatus) else error.headers or Headers()


def _was_not_acted_on(fetch: Fetch, error: BaseException, *, refused: bool) -> bool:
    """Say whether the provider is known not to have carried out the request."""
    status = _status(error) or 0
    if status == 401 or isinstance(error, errors.Unauthorized) or (refused and status < 500):
        return not fetch.redirected  # A refusal after a redirect says nothing about the first request.
    return isinstance(error, errors.PullError) and not error.sent and fetch.response is None


def is_from_provider(fetch: Fetch) -> bool:
    attempt: PullAttempt = fetch.tag
    base_url = attempt.access.base_url or (attempt.feed.provider.base_url if attempt.feed.provider else "")
    return fetch.last_origin in ("", origin_of(base_url or fetch.url))


def _may_be_an_outage(error: BaseException) -> bool:
    return _is_unavailable(error) or isinstance(error, errors.TimedOut | errors.ConnectionLost)


def _is_unavailable(error: BaseException) -> bool:
    """Say whether the error cannot be due to this request in particular, as a timeout or a 500 can."""
    no_connection = isinstance(error, errors.ConnectionFailed | errors.TimedOut) and not error.sent
    return no_connection or _status(error) in GATEWAY_STATUSES


def _waits_out_outage(attempt: PullAttempt, error: BaseException) -> bool:
    if attempt.outage.is_down(now := clock.time()):
        return True
    has_default_rule = attempt.feed.retry is Feed.retry and attempt.is_for_the_feed
    return has_default_rule and _is_unavailable(error) and attempt.outage.explains_failure_of(attempt.job, now)
