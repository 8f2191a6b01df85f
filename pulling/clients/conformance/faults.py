"""Whatever a server does, a fetch ends in time and in bounded memory, with an error that names the cause."""

import gzip
import socket
import time
from collections.abc import Callable

import pytest

from pulling import errors
from pulling.clients.conformance.harness import Harness, wait_until
from pulling.clients.conformance.servers import Raw

OK = b"HTTP/1.1 200 OK\r\n"


def endless(start: bytes, piece: bytes, pause: float = 0.0) -> Raw:
    def script(connection: socket.socket) -> None:
        connection.sendall(start)
        while True:
            connection.sendall(piece)
            time.sleep(pause)

    return Raw(script)


class Faults(Harness):
    @pytest.mark.parametrize("tls", [False, True])
    @pytest.mark.parametrize("start", [OK + b"X: ", OK + b"Content-Length: 99999\r\n\r\n"], ids=["headers", "body"])
    def test_a_drip_ends_at_the_deadline_with_its_socket_closed(self, start: bytes, tls: bool) -> None:
        server = self.serve({"/": endless(start, b"x", 0.02)}, tls=tls)
        error = self.driver().error(server.url(), timeout=0.15)
        assert isinstance(error, errors.TimedOut)
        assert error.retryable
        wait_until(lambda: not server.open)

    def test_a_server_that_reads_nothing_and_says_nothing_times_out(self) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
            for body in (b"", bytes(20_000_000)):
                assert isinstance(self.driver().error(url, "POST", body=body, timeout=0.1), errors.TimedOut)

    @pytest.mark.parametrize(("connect_timeout", "timeout"), [(0.1, 600), (600, 0.1)])
    def test_a_handshake_that_never_ends_times_out_unsent(self, connect_timeout: float, timeout: float) -> None:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            url = f"https://127.0.0.1:{listener.getsockname()[1]}/"
            error = self.driver(connect_timeout=connect_timeout).error(url, "POST", timeout=timeout)
        assert (type(error), error.sent) == (errors.TimedOut, False)

    def test_the_timeout_covers_all_the_redirects_together(self) -> None:
        def redirect_slowly(request: object) -> object:
            time.sleep(0.1)
            return 302, "", {"Location": "/"}

        server = self.serve({"/": redirect_slowly})
        assert isinstance(self.driver().error(server.url(), timeout=0.25), errors.TimedOut)
        assert len(server.received) <= 3

    def test_a_refused_connection_is_retryable_and_unsent(self) -> None:
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            error = self.driver().error(f"http://127.0.0.1:{unused.getsockname()[1]}/", "POST")
        assert (type(error), error.retryable, error.sent) == (errors.ConnectionFailed, True, False)
        assert "refused" in str(error)

    @pytest.mark.parametrize(
        ("raw", "kind"),
        [
            (b"", errors.ConnectionLost),
            (OK, errors.ConnectionLost),
            (OK + b"Content-Type: text/pl", errors.ConnectionLost),
            (OK + b"Content-Length: 10\r\n\r\nhello", errors.CutBody),
            (OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n", errors.CutBody),
            (OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhel", errors.CutBody),
            (OK + b"Content-Encoding: gzip\r\n\r\n" + gzip.compress(b"hello", mtime=0)[:-4], errors.CutBody),
            (OK + b"Content-Encoding: gzip\r\n\r\nhello", errors.MalformedResponse),
            (OK + b"Content-Length: -5\r\n\r\nhello", errors.MalformedResponse),
            (OK + b"Content-Length: 2\r\nContent-Length: 5\r\n\r\nhello", errors.MalformedResponse),
            (b"SSH-2.0-server\r\n", errors.MalformedResponse),
        ],
        ids=lambda value: value.__name__ if isinstance(value, type) else len(value),
    )
    def test_a_broken_answer_is_never_handed_over(self, raw: bytes, kind: type) -> None:
        error = self.driver().error(self.serve({"/": Raw(raw)}).url())
        assert (type(error), error.retryable, error.sent) == (kind, True, True)

    @pytest.mark.parametrize("piece", [b"x" * 1000, b"X: y\r\n" * 200], ids=["one", "many"])
    def test_endless_headers_are_refused(self, piece: bytes) -> None:
        server = self.serve({"/": endless(OK + b"X: ", piece)})
        assert isinstance(self.driver().error(server.url()), errors.MalformedResponse)

    @pytest.mark.parametrize(
        "answer",
        [
            lambda: endless(OK + b"\r\n", bytes(65536)),
            lambda: endless(OK + b"Transfer-Encoding: chunked\r\n\r\n", b"1000\r\n" + bytes(4096) + b"\r\n"),
            lambda: endless(b"HTTP/1.1 302 Found\r\nLocation: /next\r\n\r\n", bytes(65536)),
            lambda: (200, gzip.compress(bytes(5_000_000)), {"Content-Encoding": "gzip"}),
            lambda: bytes(100_001),
        ],
        ids=["endless", "chunked", "redirect", "bomb", "one byte over"],
    )
    def test_a_body_over_the_limit_is_too_large(self, answer: Callable[[], object]) -> None:
        server, driver = self.serve({"/": answer(), "/fits": bytes(100_000)}), self.driver()
        error = driver.error(server.url(), max_bytes=100_000)
        assert (type(error), error.retryable) == (errors.TooLarge, False)
        assert len(driver.response(server.url("/fits"), max_bytes=100_000).content) == 100_000
