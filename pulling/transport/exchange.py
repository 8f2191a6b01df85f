"""What happens before and after each hop, whichever client carries it: credentials, redirects, limits, redaction."""

import os
import socket
import ssl
import sys
from time import monotonic

from pulling import errors
from pulling.headers import Headers, HeaderSource
from pulling.response import Response, StreamedResponse
from pulling.transport import outgoing, redirects, resources, signing, urls
from pulling.transport.body import Body
from pulling.transport.compression import decompress, too_large
from pulling.transport.hop import Hop, NoPermit
from pulling.transport.memory import SMALL
from pulling.transport.streams import StreamBody

# How a client's work on a hop ended: with a status and headers, or with what it raised.
Outcome = tuple[int, HeaderSource] | Exception

LONGEST_ERROR = 50_000_000  # For a fetch that streams. Only a 2xx body stays out of memory.


class NoRoom(Exception):
    """The body needs more memory than was allowed. The hop is unchanged, and can be concluded later."""


def begin(hop: Hop) -> None:
    """Start the hop's clock, and fill in what the client is to send."""
    fetch = hop.fetch
    hop.began = monotonic()
    hop.deadline = hop.began + fetch.timeout - hop.spent
    hop.received = StreamBody() if fetch.streams else Body()
    origin, userinfo, target = urls.split(hop.address)
    hop.origin = fetch.last_origin = origin
    if fetch.permit is not None and not fetch.permit.is_open():
        raise NoPermit
    own, secret, auth = fetch.headers, None, None
    if hop.redirects:
        first_origin, first_userinfo, _ = urls.split(fetch.url)
        if origin == first_origin:
            userinfo = userinfo or first_userinfo
        elif own:
            own = outgoing.harmless(own)
        if own and hop.method != fetch.method:
            own = outgoing.bodiless(own)
    if fetch.conditions is not None and (conditions := fetch.conditions.headers_for(hop.address)):
        own = {**conditions, **(own or {})}
    if (credentials := fetch.credentials) is not None:
        if fetch.secrets is None:
            fetch.secrets = credentials.secrets
        if credentials.origin == origin:
            secret, auth = credentials.headers, credentials.auth
            if credentials.query:
                target = urls.with_query(target, credentials.query)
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
    if hop.cookies is not None:
        redirects.add_cookies(hop, hop.cookies)
    if auth is not None:
        signing.sign(hop, auth)


def conclude(hop: Hop, outcome: Outcome, room: int = sys.maxsize) -> Hop | None:
    """Return the hop that a redirect leads to, or else give the fetch its response or its error.

    Raise NoRoom if the response's body takes more than `room` bytes.
    """
    following = None
    if isinstance(outcome, Exception):
        hop.fetch.error = _redacted(hop, outcome)
        hop.fetch.stopped_hop = hop if isinstance(outcome, NoPermit) else None
    else:
        try:
            following = _answer(hop, outcome[0], outcome[1], room)
        except NoRoom:
            raise
        except Exception as error:
            hop.fetch.error = _redacted(hop, error)
    hop.discard_body()
    return following


def _answer(hop: Hop, status: int, header_source: HeaderSource, room: int) -> Hop | None:
    fetch = hop.fetch
    if not hop.written:
        hop.written = True
        raise errors.PullError("the client sent a request without calling hop.ready()", retryable=False)
    headers = Headers(header_source)
    hop.ended = hop.ended or monotonic()
    spent = fetch.timeout - (hop.deadline - hop.ended)
    address = hop.address
    if "@" in address or "#" in address:
        origin, _, target = urls.split(address)
        address = origin + target
    if status in redirects.STATUSES and headers.get("location"):
        following = redirects.follow(hop, status, address, headers)
        following.spent = spent
        return following
    try:
        if not fetch.streams:
            fetch.response = Response(status, headers, _content(hop, headers, room, fetch.max_bytes), address, spent)
        else:
            fetch.response = _answer_to_a_stream(hop, status, headers, room, address, spent)
    except errors.TooLarge as error:
        error.status, error.headers = status, headers
        raise
    fetch.response.secrets = fetch.secrets
    return None


def _answer_to_a_stream(hop: Hop, status: int, headers: Headers, room: int, address: str, spent: float) -> Response:
    fetch, body, encoding = hop.fetch, hop.received, headers.get("content-encoding", "")
    assert isinstance(body, StreamBody)
    if not 200 <= status < 300:
        if body.spooled > (max_bytes := min(fetch.max_bytes, LONGEST_ERROR)):
            raise too_large(max_bytes)
        return Response(status, headers, _content(hop, headers, room, max_bytes), address, spent)
    if encoding and room <= SMALL:  # Decompressing may take long, and this thread has other requests to serve.
        raise NoRoom
    fetch.file, fetch.counted = body.into_file(encoding, fetch.max_bytes), True
    return StreamedResponse(status, headers, fetch.file, address, spent)


def _content(hop: Hop, headers: Headers, room: int, max_bytes: int) -> bytes:
    body = hop.received
    if body.spooled + body.tell() > room:
        raise NoRoom
    content = body.with_spooled() if body.spooled else body.getvalue()
    if content and "content-encoding" in headers:
        try:
            content = decompress(content, headers["content-encoding"], min(max_bytes, room))
        except errors.TooLarge:
            if room < max_bytes:
                raise NoRoom from None
            raise
    if len(content) > max_bytes:
        raise too_large(max_bytes)
    return content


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
    if resources.is_shortage(error):
        return errors.OutOfResources("this process is out of file descriptors or memory")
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
