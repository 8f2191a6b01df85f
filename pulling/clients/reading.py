"""Reads a response for the default client.

`http.client` reads only the body. Given the head, it would take a cut one for whole and 103 Early Hints for the final
answer, drop every header after one with a space in its name, and believe the first of two different lengths.
"""

import re
from http.client import HTTPException, HTTPResponse
from io import BufferedIOBase

from pulling.clients.wire import Wire
from pulling.errors import ConnectionLost, CutBody, MalformedResponse
from pulling.transport.hop import Hop

_LONGEST_HEAD = 300 * 1024  # As in libcurl.
_CHUNK = 65536
_STATUS_LINE = re.compile(rb"HTTP/1\.([01]) +([1-9][0-9][0-9])\s")
_FRAMING = re.compile(rb"\n(content-length|transfer-encoding|connection):(.*)")
_LENGTH = re.compile(rb"[0-9]{1,19}")


def read_response(wire: Wire, hop: Hop) -> tuple[int, bytes, bool]:
    """Give the hop its body. Return the status, the head, and whether the connection can be used again."""
    body = HTTPResponse(wire, method=hop.method)  # type: ignore[arg-type]
    status, room = 100, _LONGEST_HEAD
    while status < 200:
        version, status, head = _read_head(body.fp, room)
        room -= len(head)
    framing: dict[bytes, set[bytes]] = {b"content-length": set(), b"transfer-encoding": set(), b"connection": set()}
    for name, value in _FRAMING.findall(head.lower()):
        framing[name].update(value.replace(b",", b" ").split())
    lengths, codings, connection = framing.values()
    reusable = b"close" not in connection and (version == b"1" or b"keep-alive" in connection)
    if hop.method == "HEAD" or status in (204, 304):
        return status, head, reusable
    if codings - {b"chunked", b"identity"} or len(lengths) > 1 or not all(map(_LENGTH.fullmatch, lengths)):
        raise MalformedResponse("the answer's Content-Length or Transfer-Encoding is not valid")
    body.chunked, body.chunk_left = b"chunked" in codings, None
    body.length = int(*lengths) if lengths and not body.chunked else None
    _read_body(body, hop)
    return status, head, reusable and (body.chunked or body.length is not None)


def _read_head(stream: BufferedIOBase, room: int) -> tuple[bytes, int, bytes]:
    lines = [line := stream.readline(room)]
    match = _STATUS_LINE.match(line)
    while match and line not in (b"\r\n", b"\n", b""):
        room -= len(line)
        lines.append(line := stream.readline(room))
    if not line and room:
        raise ConnectionLost("the connection closed without a whole answer")
    if not line or not match:
        raise MalformedResponse("the answer is not valid HTTP")
    return match[1], int(match[2]), b"".join(lines)


def _read_body(body: HTTPResponse, hop: Hop) -> None:
    try:
        while body.length != 0 and (chunk := body.read1(_CHUNK)):
            hop.receive(chunk)
    except TimeoutError:
        raise
    except (OSError, HTTPException):
        raise CutBody("the body ended early") from None
    if body.length:
        raise CutBody("the body ended early")
