"""Connections are kept, and nothing is sent twice that must not be."""

import weakref
from threading import Event

import pytest

from pulling import errors
from pulling.clients.conformance.harness import Harness, wait_until
from pulling.clients.conformance.servers import Raw
from pulling.testing.answers import in_turn


class Connections(Harness):
    @pytest.mark.parametrize("tls", [False, True])
    def test_one_connection_serves_requests_in_a_row(self, tls: bool) -> None:
        server, driver = self.serve({"/": "ok"}, tls=tls), self.driver()
        for _ in range(5):
            driver.response(server.url())
        assert server.connections == 1

    def test_an_idle_connection_is_closed_after_keep_alive(self) -> None:
        server, driver = self.serve({"/": "ok"}), self.driver(keep_alive=0.05)
        for _ in range(2):
            driver.response(server.url())
            wait_until(lambda: not server.open)

    def test_closing_the_transport_closes_its_connections(self) -> None:
        server, driver = self.serve({"/": "ok"}), self.driver(keep_alive=600)
        driver.response(server.url())
        driver.transport.close()
        wait_until(lambda: not server.open)

    @pytest.mark.parametrize("tls", [False, True])
    def test_a_post_goes_through_after_the_server_closed_the_idle_connection(self, tls: bool) -> None:
        server, driver = self.serve({"/": "ok"}, tls=tls), self.driver()
        driver.response(server.url())
        server.hang_up()
        wait_until(lambda: not server.open)
        assert driver.response(server.url(), "POST", body=b"x").text == "ok"

    def test_a_get_is_sent_again_when_a_kept_connection_dies_under_it(self) -> None:
        server, driver = self.serve({"/": in_turn("first", Raw(b""), "again")}), self.driver()
        driver.response(server.url())
        assert driver.response(server.url()).text == "again"

    @pytest.mark.parametrize("method", ["POST", "PATCH"])
    def test_a_post_is_not_sent_again_when_a_kept_connection_dies_under_it(self, method: str) -> None:
        server, driver = self.serve({"/": in_turn("first", Raw(b""), "again")}), self.driver()
        driver.response(server.url())
        error = driver.error(server.url(), method, body=b"pay")
        assert (type(error), error.sent) == (errors.ConnectionLost, True)
        assert [request.method for request in server.received] == ["GET", method]

    def test_http_goes_through_the_proxy_that_the_environment_names(self, monkeypatch: pytest.MonkeyPatch) -> None:
        server, proxy = self.serve({"/": "direct"}), self.serve({"/": "proxied"})
        monkeypatch.setenv("HTTP_PROXY", proxy.origin.replace("//", "//me:p%40ss@"))
        assert self.driver().response(server.url("/?a=1")).text == "proxied"
        assert proxy.received[0].url == server.url("/?a=1")
        assert proxy.received[0].headers["proxy-authorization"] == "Basic bWU6cEBzcw=="
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        assert self.driver().response(server.url()).text == "direct"

    @pytest.mark.parametrize("tls_proxy", [False, True])
    def test_https_is_tunnelled_through_the_proxy(self, tls_proxy: bool, monkeypatch: pytest.MonkeyPatch) -> None:
        server, proxy = self.serve({"/": "ok"}, tls=True), self.serve(proxy=True, tls=tls_proxy)
        monkeypatch.setenv("https_proxy", proxy.origin.replace("//", "//me:pass@"))
        response = self.driver().response(server.url(), headers={"X-Key": "k"})
        assert (response.text, response.headers.get("via")) == ("ok", None)
        [tunnel], [request] = proxy.received, server.received
        assert (tunnel.method, "proxy-authorization" in tunnel.headers, "x-key" in tunnel.headers) == (
            "CONNECT",
            True,
            False,
        )
        assert "proxy-authorization" not in request.headers

    def test_a_proxy_that_refuses_the_tunnel_is_a_failed_connection(self, monkeypatch: pytest.MonkeyPatch) -> None:
        server, proxy = self.serve(tls=True), self.serve({"": 407})
        monkeypatch.setenv("https_proxy", proxy.origin)
        error = self.driver().error(server.url(), "POST")
        assert (type(error), error.sent) == (errors.ConnectionFailed, False)
        assert "proxy" in str(error)

    def test_an_idle_transport_keeps_no_fetch_in_memory(self) -> None:
        server, driver, tag = self.serve({"/": "ok"}), self.driver(keep_alive=600), Event()
        driver.response(server.url(), tag=tag)
        driver.finished.clear()
        remembered = weakref.ref(tag)
        del tag
        wait_until(lambda: remembered() is None)
