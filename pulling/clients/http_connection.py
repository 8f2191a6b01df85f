"""The default client's connections: `http.client`, with a rate slot before each write and a deadline over all."""

import http.client
import re
from collections.abc import Mapping
from io import BufferedReader, RawIOBase
from typing import Any

from pulling.clients import sockets
from pulling.clients.connecting import connect
from pulling.errors import ConnectionLost, CutBody, MalformedResponse
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_CHUNK = 65_536
_LONGEST_HEAD = 300 * 1024  # As in libcurl.
_TIMEOUT_SLACK = 0.01  # Setting a socket's timeout is a system call, so one that is nearly right is kept.
_HEADER_LINE = re.compile(rb"[!-9;-~]+:|[ \t]+\S")


class DeadlineSocket(RawIOBase):
    """A socket on which every read and write ends by the deadline of `hop`, however slowly the bytes come."""

    hop: Hop

    def __init__(self, socket: Any) -> None:
        self._socket = socket
        self._timeout = -1.0
        self.has_read = False

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest := rest[self._socket.send(rest[:_CHUNK]) :]:
            self.keep_deadline()

    def readinto(self, buffer: Any) -> int:
        self.keep_deadline()
        count = self._socket.recv_into(buffer)
        self.has_read |= count > 0
        return count

    def keep_deadline(self) -> None:
        left = self.hop.time_left()
        if not left <= self._timeout <= left + 2 * _TIMEOUT_SLACK:
            self._timeout = left + _TIMEOUT_SLACK
            self._socket.settimeout(self._timeout)

    def makefile(self, mode: str) -> BufferedReader:
        return BufferedReader(self)

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        """Do nothing: `http.client` closes this after each response, but the socket belongs to the connection."""


class _HeadReader:
    """Passes the lines of a response's head to `http.client`, and keeps them.

    By itself that would take a cut head for a whole one, and drop every header after a line that is not one.
    """

    def __init__(self, stream: BufferedReader) -> None:
        self.lines: list[bytes] = []
        self._stream = stream
        self._room = _LONGEST_HEAD
        self._between_heads = True

    def readline(self, limit: int) -> bytes:
        while True:
            line = self._stream.readline(limit)
            self._room -= len(line)
            if self._room < 0 or len(line) == limit:
                raise http.client.LineTooLong("head")
            if not line.endswith(b"\n"):
                raise ConnectionLost("the connection closed without a whole answer")
            if self._between_heads:
                self._between_heads, self.lines = False, [line]
                return line
            self.lines.append(line)
            if _HEADER_LINE.match(line):
                return line.rstrip() + b"\r\n"
            if line in (b"\r\n", b"\n"):
                self._between_heads = True
                return line

    def close(self) -> None:
        pass


class HTTPResponse(http.client.HTTPResponse):
    """A final response, whose body is never taken for whole when it was cut. `head` is its header block, as it came."""

    head = b""
    is_complete = False

    def begin(self) -> None:
        stream = self.fp
        reader = self.fp = _HeadReader(stream)  # type: ignore[assignment]
        try:
            super().begin()
            while self.status < 200:  # Of interim responses, `http.client` passes over 100 but not 103 Early Hints.
                self.headers = None  # type: ignore[assignment]
                super().begin()
        except http.client.HTTPException:
            raise MalformedResponse("the answer is not valid HTTP, or has too many headers") from None
        finally:
            self.fp = stream
        self.head = b"".join(reader.lines)
        if not self.chunked:
            self._check_length()

    def _check_length(self) -> None:
        lengths = set(self.headers.get_all("content-length", ()))
        if len(lengths) > 1 or (
            self.length is None and (lengths or self.headers.get("transfer-encoding", "identity") != "identity")
        ):
            raise MalformedResponse("the answer's Content-Length or Transfer-Encoding is not valid")

    def read(self, amt: int | None = None) -> bytes:
        try:
            chunk = super().read(amt)
        except TimeoutError:
            raise
        except (OSError, http.client.HTTPException):
            raise CutBody("the body ended early") from None
        if not chunk and self.length:
            raise CutBody("the body ended early")
        self.is_complete = not chunk
        return chunk


class Connection(http.client.HTTPConnection):
    """An open connection to an origin, directly or through a proxy.

    Sentry and other tracers record the URL that is given to `putrequest`, and its path or query may hold a secret. So
    that is given a stand-in, and `send` puts the real target in the request line.
    """

    response_class = HTTPResponse
    auto_open = False

    def __init__(self, hop: Hop, options: ConnectionOptions) -> None:
        self.default_port = 443 if hop.origin.startswith("https") else 80
        self._authority = hop.origin.partition("//")[2]
        super().__init__(self._authority)
        self._opened, self._peer, self._proxy_headers = connect(hop, options)
        self._descriptor = self._opened.sock.fileno()
        self.sock = self._socket = DeadlineSocket(self._opened.sock)
        self._request_line = self._short_body = b""
        self._response: Any = None

    @property
    def answered(self) -> bool:
        """Whether any byte has come in reply to the last request."""
        return self._socket.has_read

    def is_quiet(self) -> bool:
        return sockets.is_quiet(self._descriptor)

    def is_open(self) -> bool:
        return sockets.is_open(self._descriptor)

    def exchange(
        self, hop: Hop, method: str, target: str, body: bytes | None, headers: Mapping[str, str]
    ) -> HTTPResponse:
        """Write a request in its slot, and read the head of the response."""
        self._socket.hop, self._socket.has_read, hop.peer = hop, False, self._peer
        if self._proxy_headers is not None:
            target, headers = hop.origin + target, {**headers, **self._proxy_headers}
        self._request_line = f"{method} {target} HTTP/1.1".encode("ascii")
        self.putrequest(method, "/", skip_host=True, skip_accept_encoding=True)
        if "host" not in map(str.lower, headers):
            self.putheader("Host", self._authority)
        for name, value in headers.items():
            self.putheader(name, value)
        if body and len(body) <= _CHUNK:
            self._short_body, body = body, None
        try:
            self.endheaders(body)
        except TimeoutError:
            raise
        except OSError:
            if not hop.written:
                raise
            # A server may refuse a large body before it has all come, and its answer can still be read.
        self._response = self.getresponse()
        return self._response

    def send(self, data: Any) -> None:
        if self._request_line:  # This is the head. A short body goes with it, in one write and so inside the slot.
            data = self._request_line + data[data.index(b"\r\n") :] + self._short_body
            self._request_line = self._short_body = b""
            self._socket.keep_deadline()
            self._socket.hop.ready(self.is_open)
        super().send(data)

    def finish(self) -> bool:
        """Let go of the last request, and say whether the connection can carry another. If not, close it."""
        response, self._response = self._response, None
        vars(self._socket).pop("hop", None)
        if response is not None:
            response.close()
            if response.is_complete and not response.will_close:
                return True
        self.disconnect()
        return False

    def disconnect(self) -> None:
        self.close()
        self._opened.close()
