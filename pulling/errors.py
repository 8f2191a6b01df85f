"""Why a pull failed. These errors are stored and logged, so their text names an origin and nothing more of a URL."""

from __future__ import annotations

from datetime import timedelta
from http.client import responses
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pulling.headers import Headers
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
    """The body is larger than the feed's `max_bytes`. `status` and `headers` are the response's, if known."""

    retryable = False
    status: int | None = None
    headers: Headers | None = None


class BadRedirect(PullError):
    """A redirect leads to something other than an HTTP or HTTPS URL."""

    retryable = False


class TooManyRedirects(BadRedirect):
    """The redirects do not end."""


class PrivateAddress(PullError):
    """A request that may go only to a public address leads to a loopback, private or link-local one."""

    retryable = False
    sent = False

    def __init__(self, message: str = "refused, since its address is not public") -> None:
        super().__init__(message)


class Unsendable(PullError):
    """The request cannot be sent as configured: a credential is not a valid header, say, or a CA file is missing."""

    retryable = False
    sent = False


class OutOfResources(PullError):
    """This process lacked a file descriptor, a thread or memory. The pull is handed back, and uses no try.

    `sent` is true in the rare case that the shortage came after the request was written.
    """

    sent = False


class Interrupted(PullError):
    """The worker stopped before the exchange was over."""


class BadResponse(PullError):
    """Raise this in `Feed.check` for a response that is an error in spite of its status."""


class BadPage(PullError):
    """A sync's page lacks what the sync expects of it, or leads where the sync must not go."""

    retryable = False


class BadStatus(PullError):
    """The response's status is not a success."""

    def __init__(self, response: Response) -> None:
        self.response = response
        self.status = status = response.status
        super().__init__(
            f"HTTP {status} {responses.get(status, '')}".rstrip(), retryable=status >= 500 or status in (408, 425, 429)
        )


class Unauthorized(PullError):
    """Raise this in `Provider.observe` or `Feed.check` for a response that means what a 401 does."""

    retryable = False

    def __init__(self, message: str = "the provider refused the credentials") -> None:
        super().__init__(message)


class Revoked(PullError):
    """Raise this when access is gone until someone restores it. It disables the account, or else the provider."""

    retryable = False

    def __init__(self, message: str = "access was revoked") -> None:
        super().__init__(message)


class LoginFailed(PullError):
    """The provider's `credentials` method has raised for a day."""

    retryable = False
    sent = False


class Throttled(PullError):
    """Raise this in `Provider.observe` or `Feed.check` to pause, for `seconds` if the provider said how long.

    It pauses the request's account, or the whole provider if there is none or with `everyone`.
    """

    everyone = False

    def __init__(self, seconds: float | timedelta | None = None, *, everyone: bool = False) -> None:
        self.everyone = everyone
        if isinstance(seconds, timedelta):
            seconds = seconds.total_seconds()
        self.seconds = None if seconds is None else float(seconds)
        super().__init__("throttled by the provider" + ("" if seconds is None else f" for {self.seconds:g} s"))
