"""Why a pull failed. These errors are stored and logged, so their text names an origin and nothing more of a URL."""

from __future__ import annotations

from datetime import timedelta
from http.client import responses
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulling.response import Response


class PullError(Exception):
    """A pull failed.

    `retryable` says whether another try may go better. `sent` is false only when nothing was written, so that the
    provider cannot have acted on the request.
    """

    retryable = True
    sent = True

    def __init__(self, message: str = "", *, retryable: bool | None = None, sent: bool | None = None) -> None:
        super().__init__(message)
        if retryable is not None:
            self.retryable = retryable
        if sent is not None:
            self.sent = sent


class ConnectionFailed(PullError):
    """No connection could be made."""

    sent = False


class TLSFailed(ConnectionFailed):
    """The TLS handshake failed, or a certificate was refused."""


class ConnectionLost(PullError):
    """The connection broke before the response's headers were complete."""


class TimedOut(PullError):
    """Connecting, or the whole exchange, took too long."""


class CutBody(PullError):
    """The body ended early."""


class MalformedResponse(PullError):
    """The answer is not valid HTTP, or its body cannot be decompressed."""


class TooLarge(PullError):
    """The body is larger than the feed's `max_bytes`."""

    retryable = False


class BadRedirect(PullError):
    """A redirect leads to something other than an HTTP or HTTPS URL."""

    retryable = False


class TooManyRedirects(BadRedirect):
    """The redirects do not end."""


class Unsendable(PullError):
    """The request cannot be sent as configured: a credential is not a valid header, say, or a CA file is missing."""

    retryable = False
    sent = False


class Interrupted(PullError):
    """The worker stopped before the exchange was over."""


class BadResponse(PullError):
    """Raise this in `Feed.check` for a response that is an error in spite of its status."""


class BadStatus(PullError):
    """The response's status is not a success."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.status = status = response.status
        super().__init__(
            f"HTTP {status} {responses.get(status, '')}".rstrip(), retryable=status >= 500 or status in (408, 425, 429)
        )


class Throttled(PullError):
    """Raise this in `Feed.check` to pause the provider, for `seconds` if it said how long."""

    def __init__(self, seconds: float | timedelta | None = None) -> None:
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        self.seconds = None if seconds is None else float(seconds)
        super().__init__("throttled by the provider" + ("" if seconds is None else f" for {self.seconds:g} s"))
