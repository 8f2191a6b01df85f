"""Requests arrive as they were given, and responses as they were sent."""

import gzip
import random
import zlib
from collections.abc import Callable
from threading import Barrier

import pytest

from pulling.clients.conformance.harness import PATIENCE, Harness
from pulling.clients.conformance.servers import Raw
from pulling.transport import Fetch


class Basics(Harness):
    @pytest.mark.parametrize("tls", [False, True])
    def test_a_get_brings_status_headers_and_body(self, tls: bool) -> None:
        server = self.serve({"/a": (200, {"score": 1}, {"ETag": '"v1"'})}, tls=tls)
        response = self.driver().response(server.url("/a?q=1#top"))
        assert (response.status, response.headers["etag"], response.json()) == (200, '"v1"', {"score": 1})
        assert response.url == server.url("/a?q=1")
        assert response.elapsed > 0

    @pytest.mark.parametrize("status", [204, 304, 401, 404, 429, 500])
    def test_any_final_status_is_a_response(self, status: int) -> None:
        server = self.serve({"/": status})
        assert self.driver().response(server.url()).status == status
        assert len(server.received) == 1

    def test_the_url_and_the_headers_arrive_as_spelled(self) -> None:
        server = self.serve()
        url = server.url("/a/../b%2Fc//d?x=%20+&x=[1]")
        self.driver().response(url, headers={"user-agent": "mine", "X-Empty": "", "X-Name": "Zoë", "Host": "a.test"})
        [request] = server.received
        assert request.url == url
        assert [request.headers[name] for name in ("User-Agent", "X-Empty", "X-Name", "Host")] == [
            "mine",
            "",
            "Zoë",
            "a.test",
        ]

    def test_nothing_of_one_request_carries_over_to_the_next(self) -> None:
        server, driver = self.serve({"/": (200, "ok", {"Set-Cookie": "a=b"})}), self.driver()
        requests = [("POST", b"\0\xff"), ("GET", None), ("HEAD", None), ("PUT", b"x"), ("DELETE", None), ("POST", None)]
        requests += [("GET", b"query"), ("GET", None)]
        for method, body in requests:
            response = driver.response(server.url(), method, body=body, headers={"X-Own": "1"} if body else None)
            assert response.content == (b"" if method == "HEAD" else b"ok")
            request = server.received[-1]
            assert (request.method, request.body, "x-own" in request.headers) == (method, body or b"", bool(body))
            assert ("content-length" in request.headers) == (bool(body) or method == "POST")
            assert not {"cookie", "content-type", "expect"} & set(map(str.lower, request.headers))

    @pytest.mark.parametrize("tls", [False, True])
    def test_large_bodies_travel_whole_both_ways(self, tls: bool) -> None:
        body = random.Random(1).randbytes(3_000_000)
        server = self.serve({"/": lambda request: request.body}, tls=tls)
        assert self.driver().response(server.url(), "POST", body=body).content == body

    @pytest.mark.parametrize(
        "raw",
        [
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhe\r\n3;x=y\r\nllo\r\n0\r\nT: 1\r\n\r\n",
            b"HTTP/1.0 200 OK\r\n\r\nhello",
            b"HTTP/1.1 200\nContent-Length: 5\n\nhello",
            b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
            b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
            b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nhello",
            b"HTTP/1.1 200 OK\r\nOdd name: 1\r\nTransfer-Encoding: Chunked \r\n\r\n5\r\nhello\r\n0\r\n\r\n",
            b"HTTP/1.1 200 OK\r\n" + b"X: y\r\n" * 90 + b"Content-Length: 5\r\n\r\nhello",
        ],
        ids=["chunked", "until closed", "bare newlines", "length twice", "continue", "hints", "odd name", "many"],
    )
    def test_every_framing_is_understood(self, raw: bytes) -> None:
        response = self.driver().response(self.serve({"/": Raw(raw)}).url())
        assert (response.status, response.content, response.headers.get("link")) == (200, b"hello", None)

    def test_repeated_and_folded_headers_are_kept(self) -> None:
        raw = b"HTTP/1.1 200 OK\r\nSet-Cookie: a=1\r\nX: one\r\n two\r\nset-cookie: b=\xe9\r\nContent-Length: 0\r\n\r\n"
        headers = self.driver().response(self.serve({"/": Raw(raw)}).url()).headers
        assert (headers.get_all("Set-Cookie"), headers["x"]) == (["a=1", "b=é"], "one two")

    @pytest.mark.parametrize(("coding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
    def test_compression_is_asked_for_and_undone(self, coding: str, compress: Callable[[bytes], bytes]) -> None:
        server = self.serve({"/": (200, compress(b"hi"), {"Content-Encoding": coding})})
        assert self.driver().response(server.url()).content == b"hi"
        assert coding in server.received[0].headers["accept-encoding"]

    def test_many_slow_requests_are_in_flight_together(self) -> None:
        everybody = Barrier(150, timeout=PATIENCE)
        server = self.serve({"/": lambda request: (everybody.wait(), request.params)[1]})
        fetches = [Fetch("GET", server.url(f"/?n={n}")) for n in range(150)]
        self.driver().run(*fetches)
        assert [fetch.response and fetch.response.json() for fetch in fetches] == [{"n": str(n)} for n in range(150)]
