"""Real HTTP and TLS servers on the loopback interface, for tests."""

import atexit
import http.client
import select
import socket
import ssl
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from threading import Thread
from typing import Any, Self
from urllib.parse import urlsplit

from pulling.headers import Headers
from pulling.response import Response
from pulling.testing.answers import SentRequest, UnexpectedRequest, answer_to


@dataclass
class Raw(Exception):
    """An answer that writes its own bytes, or has a function do so on the socket. The connection then closes."""

    script: bytes | Callable[[socket.socket], object]


@dataclass(frozen=True)
class Certificates:
    ca_file: str
    server_file: str
    client_file: str


@cache
def certificates() -> Certificates:
    """Make an authority, and a server's and a client's certificate from it. This needs trustme."""
    import trustme

    folder = tempfile.TemporaryDirectory(prefix="paceline-tls-")
    atexit.register(folder.cleanup)
    files = Certificates(*(str(Path(folder.name, f"{name}.pem")) for name in ("ca", "server", "client")))
    authority = trustme.CA()
    authority.cert_pem.write_to_path(files.ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(files.server_file)
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(files.client_file)
    return files


class Server:
    """Serves `answers`, which are those of `pulling.testing.respond`, or `Raw`. An exception drops the connection.

    `received` lists the requests; `connections` counts those accepted, and `open` holds those still open.
    With `proxy`, it also tunnels CONNECT requests to the loopback interface.
    """

    def __init__(
        self,
        answers: Mapping[str, Any] | None = None,
        *,
        tls: bool = False,
        client_certificate: bool = False,
        handshake_delay: float = 0.0,
        keep_alive: bool = True,
        proxy: bool = False,
        host: str = "127.0.0.1",
    ) -> None:
        self.answers = dict(answers or {})
        self.received: list[SentRequest] = []
        self.connections = 0
        self.open: set[socket.socket] = set()
        self._handshake_delay, self._keep_alive, self._proxy = handshake_delay, keep_alive, proxy
        self._context = None
        if tls:
            self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._context.load_cert_chain(certificates().server_file)
            self._context.load_verify_locations(certificates().ca_file)
            self._context.verify_mode = ssl.CERT_REQUIRED if client_certificate else ssl.CERT_NONE
        self._listener = socket.create_server((host, 0), backlog=1024)
        self._address = self._listener.getsockname()
        self._closed = False
        self.origin = f"{'https' if tls else 'http'}://{host}:{self._address[1]}"
        self._acceptor = Thread(target=self._accept, name="test-server", daemon=True)
        self._acceptor.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def url(self, path: str = "/") -> str:
        return self.origin + path

    def hang_up(self) -> None:
        """Close every connection, as a server does with idle ones."""
        for connection in list(self.open):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with socket.socket() as last:
                last.connect(self._address)  # Nothing else ends accept() on every system.
            self._acceptor.join()
            self._listener.close()
            self.hang_up()

    def _accept(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            if self._closed:
                connection.close()
                return
            self.connections += 1
            Thread(target=self._serve, args=(connection,), name="test-server", daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        with suppress(OSError):
            try:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
                time.sleep(self._handshake_delay)
                if self._context:
                    connection = self._context.wrap_socket(connection, server_side=True)
                self.open.add(connection)
                with connection.makefile("rb") as stream:
                    while (request := self._read(connection, stream)) and self._answer(request, connection):
                        pass
            finally:
                connection.close()
                self.open.discard(connection)

    def _wait_for_request(self, connection: socket.socket, stream: Any) -> float:
        """Return when the next request came, by `time.monotonic`."""
        stream.peek()
        return time.monotonic()

    def _read(self, connection: socket.socket, stream: Any) -> SentRequest | None:
        at = self._wait_for_request(connection, stream)
        if not (line := stream.readline()):
            return None
        method, target, _ = line.decode().split(" ")
        head = b""
        while (line := stream.readline()).strip():
            head += line
        headers = Headers(head)
        body = stream.read(int(headers.get("content-length", 0)))
        request = SentRequest(method, self.url(target) if target[0] == "/" else target, headers, body, at)
        self.received.append(request)
        return request

    def _answer(self, request: SentRequest, connection: socket.socket) -> bool:
        if self._proxy and request.method == "CONNECT":
            _tunnel(connection, urlsplit(f"//{request.url}").port or 0)
            return False
        try:
            answer = answer_to(request, self.answers)
        except UnexpectedRequest:
            answer = Response(404)
        if isinstance(answer, Raw):
            connection.sendall(answer.script) if isinstance(answer.script, bytes) else answer.script(connection)
        if isinstance(answer, Exception):
            return False
        lines = [f"HTTP/1.1 {answer.status} {http.client.responses.get(answer.status, 'Unknown')}"]
        lines += map(": ".join, answer.headers.pairs())
        lines.append(f"Content-Length: {len(answer.content)}")
        if not self._keep_alive:
            lines.append("Connection: close")
        body = b"" if request.method == "HEAD" else answer.content
        connection.sendall("\r\n".join([*lines, "", ""]).encode("latin-1") + body)
        return self._keep_alive


def _tunnel(client: socket.socket, port: int) -> None:
    with socket.create_connection(("127.0.0.1", port)) as server:
        client.sendall(b"HTTP/1.1 200 Connected\r\nVia: proxy\r\n\r\n")
        peers = {client.fileno(): (client, server), server.fileno(): (server, client)}
        poller = select.poll()
        for fileno in peers:
            poller.register(fileno, select.POLLIN)
        while True:
            source, sink = peers[poller.poll()[0][0]]
            if not (data := source.recv(65536)):
                return
            sink.sendall(data)
