"""Under a rate limit, each write waits for a slot of its own."""

import time
from typing import Any

import pytest

from pulling.clients.conformance.harness import PATIENCE, Driver, Harness, wait_until
from pulling.clients.conformance.servers import Raw, Server
from pulling.credentials import bind
from pulling.testing.answers import in_turn
from pulling.transport import Fetch


class Pacing(Harness):
    def test_nothing_is_written_before_its_slot(self) -> None:
        server, driver = self.serve({"/": "ok"}), self.driver(limited=True)
        opens = time.monotonic() + 0.1
        driver.transport.grant([(opens, opens + PATIENCE)])
        driver.run(Fetch("GET", server.url()))
        assert server.received[0].at >= opens

    def connected_too_late(self, server: Server, fetch: Fetch) -> Driver:
        """Grant slots shorter than the server's handshake, until the fetch is connected and waits for another."""
        driver = self.driver(limited=True)
        driver.transport.submit([fetch])
        while not server.connections:
            driver.transport.grant([(time.monotonic(), time.monotonic() + 0.03)])
            time.sleep(0.05)
            wait_until(lambda: server.connections or driver.transport.slots_wanted)
        wait_until(lambda: server.open and driver.transport.slots_wanted)
        assert not server.received
        return driver

    def test_a_request_that_connects_too_late_keeps_its_connection_for_the_next_slot(self) -> None:
        server = self.serve({"/": "ok"}, tls=True, handshake_delay=0.1)
        began = time.monotonic()
        driver = self.connected_too_late(server, fetch := Fetch("POST", server.url()))
        time.sleep(0.25)
        driver.grant_now()
        driver.wait_for(fetch)
        assert fetch.response is not None
        assert (server.connections, len(server.received)) == (1, 1)
        assert fetch.response.elapsed < time.monotonic() - began - 0.2, "the wait was counted against the timeout"

    def test_a_connection_closed_during_the_wait_costs_neither_the_request_nor_the_slot(self) -> None:
        server = self.serve({"/": "ok"}, tls=True, handshake_delay=0.1)
        driver = self.connected_too_late(server, fetch := Fetch("POST", server.url()))
        server.hang_up()
        wait_until(lambda: not server.open)
        driver.grant_now()
        driver.wait_for(fetch)
        assert (fetch.error, len(server.received)) == (None, 1)

    def test_a_request_that_has_waited_long_is_signed_again(self, monkeypatch: pytest.MonkeyPatch) -> None:
        def sign(request: Any) -> Any:
            request.headers["X-Time"] = str(time.monotonic())
            return request

        monkeypatch.setattr("pulling.transport.send_queue._LONGEST_SIGNED_WAIT", 0)
        server = self.serve({"/": "ok"}, tls=True, handshake_delay=0.1)
        fetch = Fetch("POST", server.url())
        fetch.credentials = bind(None, server.origin, sign)
        driver, granted_at = self.connected_too_late(server, fetch), time.monotonic()
        driver.grant_now()
        driver.wait_for(fetch)
        [request] = server.received
        assert float(request.headers["x-time"]) > granted_at

    def test_a_request_that_waits_connected_can_be_withdrawn(self) -> None:
        server = self.serve({"/": "ok"}, tls=True, handshake_delay=0.1)
        driver = self.connected_too_late(server, fetch := Fetch("POST", server.url()))
        assert driver.transport.withdraw() == [fetch]
        wait_until(lambda: not server.open)
        assert (server.received, driver.finished, fetch.error) == ([], [], None)

    @pytest.mark.parametrize("setback", [(302, "", {"Location": "/"}), Raw(b"")], ids=["redirect", "resend"])
    def test_a_second_write_needs_a_second_slot(self, setback: object) -> None:
        server, driver = self.serve({"/": in_turn("warm", setback, "ok")}), self.driver(limited=True)
        driver.grant_now()
        driver.response(server.url())
        driver.grant_now()
        driver.transport.submit([fetch := Fetch("GET", server.url())])
        driver.wakes.get(timeout=PATIENCE)
        assert (driver.transport.slots_wanted, len(server.received)) == (1, 2)
        driver.grant_now()
        driver.wait_for(fetch)
        assert fetch.response is not None
        assert fetch.response.text == "ok"
