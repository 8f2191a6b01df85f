"""One of the default client's connections."""

from io import BufferedReader, RawIOBase
from typing import Any

from pulling.clients import sockets
from pulling.clients.connecting import connect
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_CHUNK = 65536
# Setting a socket's timeout is a system call, so one that is nearly right is kept.
_TIMEOUT_SLACK = 0.01


class Wire:
    """A socket on which every read and write ends by the deadline of the hop last written."""

    def __init__(self, hop: Hop, options: ConnectionOptions) -> None:
        self._connection, self._proxy_headers = connect(hop, options)
        self._socket: Any = self._connection.sock
        self._timeout = -1.0
        self.answered = False

    def is_quiet(self) -> bool:
        return sockets.is_quiet(self._socket.fileno())

    def is_open(self) -> bool:
        return sockets.is_open(self._socket.fileno())

    def close(self) -> None:
        self._connection.close()

    def write(self, hop: Hop) -> None:
        self._hop = hop
        self.answered = False
        message = memoryview(self._spell(hop))
        self._keep_deadline()
        hop.ready(self.is_open)
        try:
            while message := message[self._socket.send(message[:_CHUNK]) :]:
                self._keep_deadline()
        except TimeoutError:
            raise
        except OSError:
            pass  # A server may refuse a large body before it has all come, and its answer can still be read.

    def rest(self) -> None:
        """Let go of the hop, so that an idle connection keeps no response in memory."""
        del self._hop

    def makefile(self, mode: str) -> BufferedReader:
        return BufferedReader(_Reader(self))

    def read_into(self, buffer: Any) -> int:
        self._keep_deadline()
        count = self._socket.recv_into(buffer)
        self.answered |= count > 0
        return count

    def _keep_deadline(self) -> None:
        left = self._hop.time_left()
        if not left <= self._timeout <= left + 2 * _TIMEOUT_SLACK:
            self._timeout = left + _TIMEOUT_SLACK
            self._socket.settimeout(self._timeout)

    def _spell(self, hop: Hop) -> bytes:
        """Put the whole request together, so that it can leave in one write, inside its slot."""
        lines = [f"{hop.method} {hop.target if self._proxy_headers is None else hop.url} HTTP/1.1"]
        if "host" not in map(str.lower, hop.headers):
            lines.append(f"Host: {hop.origin.partition('//')[2]}")
        lines += map(": ".join, (*hop.headers.items(), *(self._proxy_headers or {}).items()))
        if hop.body is not None:
            lines.append(f"Content-Length: {len(hop.body)}")
        return "\r\n".join([*lines, "", ""]).encode("latin-1") + (hop.body or b"")


class _Reader(RawIOBase):
    def __init__(self, wire: Wire) -> None:
        self._wire = wire

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._wire.read_into(buffer)
