"""What happens before and after each hop, whichever client carries it: credentials, redirects, limits, redaction."""

import os
import socket
import ssl
from io import BytesIO
from time import monotonic

from pulling import errors
from pulling.headers import Headers, HeaderSource
from pulling.response import Response
from pulling.transport import outgoing, urls
from pulling.transport.compression import decompress, too_large
from pulling.transport.hop import Hop

MOST_REDIRECTS = 10
_REDIRECTS = frozenset({301, 302, 303, 307, 308})

# How a client's work on a hop ended: with a status and headers, or with what it raised.
Outcome = tuple[int, HeaderSource] | Exception


def begin(hop: Hop) -> None:
    """Start the hop's clock, and fill in what the client is to send."""
    fetch = hop.fetch
    hop.began = monotonic()
    hop.deadline = hop.began + fetch.timeout - hop.spent
    hop.received = BytesIO()
    origin, userinfo, target = urls.split(hop.address)
    hop.origin = origin
    own, secret = fetch.headers, None
    if hop.redirects:
        first_origin, first_userinfo, _ = urls.split(fetch.url)
        if origin == first_origin:
            userinfo = userinfo or first_userinfo
        elif own:
            own = outgoing.harmless(own)
        if own and hop.method != fetch.method:
            own = outgoing.bodiless(own)
    if (credentials := fetch.credentials) is not None and credentials.origin == origin:
        secret = credentials.headers
        if credentials.params:
            target = urls.with_params(target, credentials.params)
    if hop.body is None and hop.method in ("POST", "PUT", "PATCH"):
        hop.body = b""  # Servers insist on a Content-Length with these.
    hop.target = target
    hop.url = origin + target
    if own or secret or userinfo:
        hop.headers = outgoing.merge(
            {"Authorization": outgoing.basic_auth(userinfo)} if userinfo else None, own, secret
        )
    else:
        hop.headers = outgoing.DEFAULT_HEADERS


def conclude(hop: Hop, outcome: Outcome) -> Hop | None:
    """Return the hop that a redirect leads to, or else give the fetch its response or its error."""
    if not isinstance(outcome, Exception):
        try:
            return _answer(hop, *outcome)
        except Exception as error:
            outcome = error
    hop.fetch.error = _redacted(hop, outcome)
    return None


def _answer(hop: Hop, status: int, header_source: HeaderSource) -> Hop | None:
    fetch = hop.fetch
    if not hop.written:
        hop.written = True
        raise errors.PullError("the client sent a request without calling hop.ready()", retryable=False)
    headers = Headers(header_source)
    content = hop.received.getvalue()
    if content and "content-encoding" in headers:
        content = decompress(content, headers["content-encoding"], fetch.max_bytes)
    if len(content) > fetch.max_bytes:
        raise too_large(fetch.max_bytes)
    spent = fetch.timeout - (hop.deadline - monotonic())
    address = hop.address
    if "@" in address or "#" in address:
        origin, _, target = urls.split(address)
        address = origin + target
    if status in _REDIRECTS and headers.get("location"):
        return _follow(hop, status, address, headers.get_all("location")[0], spent)
    fetch.response = Response(status, headers, content, address, spent)
    return None


def _follow(hop: Hop, status: int, base: str, location: str, spent: float) -> Hop:
    fetch = hop.fetch
    fetch.redirected = True
    if hop.redirects == MOST_REDIRECTS:
        raise errors.TooManyRedirects(f"more than {MOST_REDIRECTS} redirects")
    hop.time_left()
    following = Hop(fetch, hop.gate)
    try:
        following.address = urls.resolve(base, location)
    except ValueError:
        raise errors.BadRedirect("a redirect leads to no valid HTTP or HTTPS URL") from None
    if fetch.credentials is not None and fetch.credentials.params:
        # Servers copy the query into Location, and the key with it.
        following.address = urls.without_params(following.address, fetch.credentials.params)
    if (status == 303 and hop.method != "HEAD") or (status in (301, 302) and hop.method == "POST"):
        following.method, following.body = "GET", None
    else:
        following.method, following.body = hop.method, hop.body
    following.redirects = hop.redirects + 1
    following.spent = spent
    return following


def _redacted(hop: Hop, raised: Exception) -> errors.PullError:
    """Make a new error, since a raised one holds frames and chained errors that quote URLs and headers."""
    cause = raised if isinstance(raised, errors.PullError) else _translated(hop, raised)
    error = type(cause).__new__(type(cause))
    error.__dict__.update(cause.__dict__)
    error.args = (": ".join(filter(None, (hop.origin, str(cause)))),)
    error.sent = hop.sent
    return error


def _translated(hop: Hop, error: Exception) -> errors.PullError:
    """Name the cause of a library's error without using its text."""
    if isinstance(error, TimeoutError):
        return hop.timed_out()
    if isinstance(error, socket.gaierror):
        return errors.ConnectionFailed("the host name could not be resolved")
    if isinstance(error, ssl.SSLError):
        reason = getattr(error, "verify_message", None) or getattr(error, "reason", None) or type(error).__name__
        return errors.TLSFailed(f"TLS failed: {reason}")
    reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
    if hop.written:
        return errors.ConnectionLost(f"the connection broke: {reason}")
    return errors.ConnectionFailed(f"could not connect: {reason}")
