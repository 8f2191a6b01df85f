"""A flight: one try at one request, for a job and the twins that were claimed with it."""

import json
from enum import IntEnum, auto

import orjson

from pulling.credentials import Bound
from pulling.errors import PullError
from pulling.feed import Feed
from pulling.request import Request
from pulling.transport.fetch import SAFE_TO_REPEAT, Fetch
from pulling.transport.urls import split
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine.errors import describe
from scheduled_actions.engine.queue import Claimed

POLL_REF = "pollrequest:"
POLL_BYTES = 5_000_000  # A poll's response is stored for its condition and its callback.


def twinship(job: Claimed) -> int:
    """Return a number that is equal for jobs that share a request."""
    return job.id if job.key is None else job.key


class Outcome(IntEnum):
    SUCCEEDED = auto()
    FAILED = auto()
    RETRY = auto()
    THROTTLED = auto()  # It waits for the provider's pause, which costs it no try.
    RENEW = auto()  # It goes again with new credentials, without leaving the worker.
    LOST = auto()


class Flight:
    outcome: Outcome | None = None
    error: BaseException | None = None
    wait = 0.0  # Before the retry.
    pause: float | None = None  # For the whole provider.
    settled = False
    renewed = False
    accepted = False  # Its response passed the feed's `check`.
    validator: int | None = None  # The id of its `Validator`, if its feed is conditional.
    conditions: dict[str, str] | None = None
    arrived_at = sent_at = backlogged = 0.0
    http_status: int | None = None
    size: int | None = None
    elapsed: float | None = None
    fetch: Fetch

    def __init__(self, job: Claimed, feed: type[Feed]) -> None:
        self.job, self.jobs, self.feed = job, [job], feed
        payload = job.payload
        # orjson would round an integer past 64 bits, which only the site's own JSON can hold.
        request = self.request = Request.from_stored(
            (json if '"properties"' in payload or '"json"' in payload else orjson).loads(payload)
        )
        request.url, request.feed = feed.absolute(request.url), feed
        self.for_poll = job.ref is not None and job.ref.startswith(POLL_REF)

    @property
    def repeatable(self) -> bool:
        return self.request.method in SAFE_TO_REPEAT or self.feed.idempotent

    @property
    def keeps_response(self) -> bool:
        """Say whether something of the response is stored when the flight is settled."""
        return self.validator is not None or self.for_poll

    @property
    def tries(self) -> int:
        """The failed tries so far, of the twin that has had the fewest."""
        return self.job.tries if len(self.jobs) == 1 else min(job.tries for job in self.jobs)

    def error_text(self) -> str:
        """Describe the error as it may be stored or shown. Ours name their cause, and need no traceback."""
        if not (error := self.error):
            return ""
        return self.redact(describe(error, with_traceback=not isinstance(error, PullError) or bool(error.__cause__)))

    def redact(self, text: str) -> str:
        """Take out of a text the URL that a `log_url` is there to hide."""
        if self.request.log_url and len(target := split(self.request.url)[2]) > 1:
            return text.replace(self.request.url, self.request.log_url).replace(target, "/***")
        return text

    def prepare(self, credentials: Bound | None) -> Fetch:
        request, feed = self.request, self.feed
        headers = {**self.conditions, **request.headers} if self.conditions else request.headers
        max_bytes = min(feed.max_bytes, POLL_BYTES) if self.for_poll else feed.max_bytes
        fetch = Fetch(
            request.method, request.url, headers, request.body, to_seconds(feed.timeout, "timeout"), max_bytes, self
        )
        fetch.credentials, fetch.repeatable = credentials, self.repeatable
        self.fetch, self.outcome = fetch, None
        return fetch
