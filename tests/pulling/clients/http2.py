"""A real HTTP/2 server on the loopback interface."""

import socket
import ssl
import time
from contextlib import suppress
from threading import Event, Thread

from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.events import RequestReceived, StreamReset
from h2.exceptions import H2Error

from pulling.clients.conformance.harness import PATIENCE
from pulling.clients.conformance.servers import certificates


class Http2Server:
    """Answers with the request's path: /slow once `release` is set, /cut with half a body, /large with 10 KB."""

    def __init__(self, handshake_delay=0.0):
        self.received = []  # Of (path, time).
        self.connections = []
        self.silent = []  # Connections on which nothing is answered any more.
        self.release = Event()
        self._handshake_delay = handshake_delay
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self._context.load_cert_chain(certificates().server_file)
        self._context.set_alpn_protocols(["h2"])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.settimeout(0.02)
        self._closed = False
        self.origin = f"https://127.0.0.1:{self._listener.getsockname()[1]}"

    def __enter__(self):
        self._acceptor = Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._acceptor.join()
        self._listener.close()

    def _accept(self):
        while not self._closed:
            with suppress(TimeoutError):
                connection, _ = self._listener.accept()
                self.connections.append(connection)
                Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, plain):
        time.sleep(self._handshake_delay)
        with suppress(OSError, H2Error), self._context.wrap_socket(plain, server_side=True) as connection:
            protocol, unanswered = H2Connection(H2Configuration(client_side=False, header_encoding="ascii")), {}
            protocol.initiate_connection()
            while not self._closed:
                for stream, path in list(unanswered.items()):
                    if plain not in self.silent and (path != "/slow" or self.release.is_set()):
                        self._answer(protocol, stream, unanswered.pop(stream))
                connection.settimeout(PATIENCE)
                connection.sendall(protocol.data_to_send())
                connection.settimeout(0.01)
                try:
                    data = connection.recv(65536)
                except TimeoutError:
                    continue
                if not data:
                    break
                for event in protocol.receive_data(data):
                    if isinstance(event, RequestReceived):
                        unanswered[event.stream_id] = path = dict(event.headers)[":path"]
                        self.received.append((path, time.monotonic()))
                    elif isinstance(event, StreamReset):
                        unanswered.pop(event.stream_id, None)

    def _answer(self, protocol, stream, path):
        protocol.send_headers(stream, [(":status", "200"), ("etag", "v1")])
        protocol.send_data(stream, bytes(10_000) if path == "/large" else path.encode(), end_stream=path != "/cut")
        if path == "/cut":
            protocol.reset_stream(stream, error_code=2)
