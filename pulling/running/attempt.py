"""One try at one request, and how it ended. Both pass between threads, so neither can be changed."""

from collections.abc import Sequence
from datetime import datetime
from enum import IntEnum, auto
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from pulling.allowances import Report
from pulling.errors import PullError
from pulling.feed import Feed
from pulling.request import Request
from pulling.response import Response
from pulling.running.access import NO_ACCESS, Access
from pulling.transport import Fetch
from pulling.transport.fetch import Conditions
from pulling.transport.urls import split
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import ClaimedJob, describe

if TYPE_CHECKING:
    from pulling.running.consumers import ResponseConsumer
    from pulling.running.outages import Outage
    from pulling.running.permits import Permit

_seconds_in = cache(to_seconds)


class PullAttempt(NamedTuple):
    job: ClaimedJob
    feed: type[Feed]
    request: Request
    repeatable: bool  # Whether the provider may safely get the request twice.
    consumers: "tuple[ResponseConsumer, ...]"
    outage: "Outage"  # What was known of the provider's health at the claim.
    claimed_at: float
    access: Access = NO_ACCESS
    twins: tuple[ClaimedJob, ...] = ()  # Jobs for an equal request, which end with this one.
    conditions: Conditions | None = None
    error: BaseException | None = None  # Why it must fail without being sent.
    permit: "Permit | None" = None
    was_stored: bool = False  # Its response came some time ago, so it says nothing of the provider's present state.

    @property
    def jobs(self) -> tuple[ClaimedJob, ...]:
        return self.job, *self.twins

    @property
    def tries(self) -> int:
        """The failed tries so far, of the twin that has had the fewest."""
        return min(job.tries for job in self.jobs)

    @property
    def is_for_the_feed(self) -> bool:
        """Say whether the feed's handlers and retry rule apply, or a consumer takes the response in their place."""
        return not any(consumer.replaces_handlers for consumer in self.consumers) if self.consumers else True

    def fetch(self) -> Fetch:
        """Return the request as the transport takes it. Its `tag` is this attempt."""
        request, feed, access = self.request, self.feed, self.access
        max_bytes, timeout, provider = feed.max_bytes, _seconds_in(feed.timeout, "timeout"), feed.provider
        for consumer in self.consumers:
            max_bytes = min(max_bytes, consumer.max_bytes or max_bytes)
        fetch = Fetch(
            request.method, request.url, request.headers, request.body, timeout, max_bytes, self, self.job.priority
        )
        fetch.repeatable, fetch.conditions, fetch.permit = self.repeatable, self.conditions, self.permit
        fetch.public_only = feed.public_only
        if feed.stream is True and self.is_for_the_feed:
            fetch.streams, fetch.max_bytes = True, feed.max_bytes_of_a_stream()
        if access.credentials:
            fetch.credentials = access.credentials.bound
        elif provider:
            fetch.secrets = provider.base_url_secrets(access.base_url)
        if access.base_url and provider and not provider.is_private():
            fetch.public_only = True  # A customer typed it, and its name may resolve differently by now.
        return fetch

    def describe(self, error: BaseException) -> str:
        """Return an error as it may be stored or shown. A `PullError` names its cause, and needs no traceback."""
        return self.hide_url(describe(error, with_traceback=not isinstance(error, PullError) or bool(error.__cause__)))

    def hide_url(self, text: str) -> str:
        """Take the request's URL out of a text, if it has a `log_url`."""
        if self.request.log_url and len(target := split(self.request.url)[2]) > 1:
            return text.replace(self.request.url, self.request.log_url).replace(target, "/***")
        return text


class Outcome(IntEnum):
    SUCCEEDED = auto()
    FAILED = auto()
    RETRY = auto()  # The request is to be sent again later.
    THROTTLED = auto()  # Likewise, when the provider's pause is over.
    POSTPONED = auto()  # The response is to be stored, and handled again later.
    UNAUTHORIZED = auto()  # It is to be sent again with new credentials.
    CLAIM_LOST = auto()


class Decision(NamedTuple):
    """What is to become of a pull, and of its provider."""

    outcome: Outcome
    wait: float = 0  # The seconds until the pull's next try.
    uses_a_try: bool = False
    pause: float = 0  # The seconds for which nothing is to be sent for its account, or else to its provider.
    everyone: bool = False  # The pause is for the whole provider, though the pull has an account.
    revoked: bool = False
    provider_failed: bool = False  # The failure is of the kind that a provider's outage causes.

    @property
    def is_refusal(self) -> bool:
        """Say whether the requests that would follow this one would be refused too."""
        return bool(self.pause) or self.revoked or self.outcome in (Outcome.THROTTLED, Outcome.UNAUTHORIZED)


SUCCEEDED = Decision(Outcome.SUCCEEDED)


class Kept(NamedTuple):
    """A response as it is to be kept for replay."""

    parts: list[str]
    received_at: datetime
    until: datetime


class Result(NamedTuple):
    attempt: PullAttempt
    decision: Decision
    arrived_at: float  # By `clock.monotonic`.
    http_status: int | None = None
    size: int | None = None
    elapsed: float | None = None
    response: Response | None = None  # Only if something of it is yet to be stored, since it may be large.
    error: BaseException | None = None
    redirected: bool = False
    reports: Sequence[Report] = ()  # What the response said is left.
    asked_for_more: bool = False  # Its handler asked for a pull of the same feed.
    recorded: bool = False  # It was recorded in its handler's transaction.
    kept: Kept | None = None

    @property
    def error_text(self) -> str:
        return self.attempt.describe(self.error) if self.error else ""


def twin_key(job: ClaimedJob) -> int:
    """Return a number that is equal for jobs that share a request."""
    return job.id if job.key is None else job.key
