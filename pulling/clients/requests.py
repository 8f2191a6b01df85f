"""The default client."""

import http.client
from collections.abc import Mapping
from io import BufferedReader, RawIOBase
from time import monotonic
from typing import Any

from pulling.clients import sockets
from pulling.clients.base import Client
from pulling.clients.connecting import connect
from pulling.errors import ConnectionLost, CutBody, MalformedResponse
from pulling.headers import HeaderSource
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_MOST_ORIGINS = 8
_CHUNK = 65536
# Setting a socket's timeout is a system call, so one that is nearly right is kept.
_TIMEOUT_SLACK = 0.01


class RequestsClient(Client):
    """Uses the layers under requests: its proxy and CA rules, urllib3's connections and `http.client`'s parser.

    Sessions and pools are left out. They cannot stop between connecting and writing, or keep to a deadline, and they
    log URLs with their queries.
    """

    def __init__(self, options: ConnectionOptions) -> None:
        super().__init__(options)
        self._kept: dict[str, _Connection] = {}

    def send(self, hop: Hop) -> tuple[int, HeaderSource]:
        if kept := self._kept.pop(hop.origin, None):
            if monotonic() - kept.used_at < self.options.keep_alive and sockets.is_quiet(kept.fileno):
                try:
                    return self._exchange(kept, hop)
                except (OSError, ConnectionLost) as error:
                    # The server may have closed the idle connection just as the request left.
                    if kept.answered or not hop.repeatable or isinstance(error, TimeoutError):
                        raise
            kept.close()
        return self._exchange(_Connection(hop, self.options), hop)

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1].close()

    def _exchange(self, connection: "_Connection", hop: Hop) -> tuple[int, HeaderSource]:
        try:
            connection.write(hop)
            response = connection.read_head()
            connection.read_body(response)
        except BaseException:
            connection.close()
            raise
        if response.will_close:
            connection.close()
        else:
            connection.used_at = monotonic()
            self._kept[hop.origin] = connection
            if len(self._kept) > _MOST_ORIGINS:
                self._kept.pop(next(iter(self._kept))).close()
        return response.status, list(response.headers.raw_items())


class _Connection:
    """A socket on which every read and write ends by the deadline of the hop in hand."""

    def __init__(self, hop: Hop, options: ConnectionOptions) -> None:
        self._opened, self._proxy_headers = connect(hop, options)
        self._socket: Any = self._opened.sock
        self._timeout = -1.0
        self.fileno: int = self._socket.fileno()
        self.used_at = 0.0
        self.answered = self._ended = False

    def close(self) -> None:
        self._opened.close()

    def write(self, hop: Hop) -> None:
        self._hop = hop
        self.answered = False
        message = memoryview(_message(hop, self._proxy_headers))
        self._keep_deadline()
        hop.ready(lambda: sockets.is_open(self.fileno))
        try:
            while message := message[self._socket.send(message[:_CHUNK]) :]:
                self._keep_deadline()
        except TimeoutError:
            raise
        except OSError:
            pass  # A server may refuse a large body before it has all come, and its answer can still be read.

    def read_head(self) -> http.client.HTTPResponse:
        response = http.client.HTTPResponse(self, method=self._hop.method)  # type: ignore[arg-type]
        try:
            response.begin()
            while response.status < 200:  # http.client passes over 100, but not 103 Early Hints.
                response.headers = None  # type: ignore[assignment]
                response.begin()
        except http.client.HTTPException:
            if not self._ended:
                raise MalformedResponse("the answer is not valid HTTP") from None
        # http.client takes the end of the stream for the end of the headers.
        if self._ended:
            raise ConnectionLost("the connection closed without a whole answer")
        if response.length is None and not response.chunked and "content-length" in response.headers:
            raise MalformedResponse("the answer's Content-Length is not a number")
        return response

    def read_body(self, response: http.client.HTTPResponse) -> None:
        try:
            while chunk := response.read1(_CHUNK):
                self._hop.receive(chunk)
        except TimeoutError:
            raise
        except (OSError, http.client.HTTPException):
            raise CutBody("the body ended early") from None
        if response.length:
            raise CutBody("the body ended early")

    def makefile(self, mode: str) -> BufferedReader:
        return BufferedReader(_Reader(self))

    def read_into(self, buffer: Any) -> int:
        self._keep_deadline()
        count = self._socket.recv_into(buffer)
        if count:
            self.answered = True
        else:
            self._ended = True
        return count

    def _keep_deadline(self) -> None:
        left = self._hop.time_left()
        if not left <= self._timeout <= left + 2 * _TIMEOUT_SLACK:
            self._timeout = left + _TIMEOUT_SLACK
            self._socket.settimeout(self._timeout)


class _Reader(RawIOBase):
    def __init__(self, connection: _Connection) -> None:
        self._connection = connection

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._connection.read_into(buffer)


def _message(hop: Hop, proxy_headers: Mapping[str, str] | None) -> bytes:
    """Spell the whole request, so that it can leave in one write, inside its slot."""
    lines = [f"{hop.method} {hop.target if proxy_headers is None else hop.url} HTTP/1.1"]
    if "host" not in map(str.lower, hop.headers):
        lines.append(f"Host: {hop.origin.partition('//')[2]}")
    lines += map(": ".join, (*hop.headers.items(), *(proxy_headers or {}).items()))
    if hop.body is not None:
        lines.append(f"Content-Length: {len(hop.body)}")
    return "\r\n".join([*lines, "", ""]).encode("latin-1") + (hop.body or b"")
