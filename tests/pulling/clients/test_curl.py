import threading
import time

import pytest

from pulling import errors
from pulling.clients import CurlClient
from pulling.clients.conformance.harness import PATIENCE, Harness, wait_until
from pulling.transport import Fetch
from tests.pulling.clients.http2 import Http2Server


def transport_threads():
    return {thread for thread in threading.enumerate() if thread.name == "pulling-transport"}


class CountedClient(CurlClient):
    """Each instance would load a copy of the CA bundle."""

    instances = 0

    def __init__(self, options):
        super().__init__(options)
        CountedClient.instances += 1


def miss_a_slot(driver, connections):
    """Grant slots that are shorter than a handshake, until a request is connected and waits for another."""
    before = connections()
    while connections() == before:
        driver.transport.grant([(time.monotonic(), time.monotonic() + 0.03)])
        time.sleep(0.05)
        wait_until(lambda: connections() > before or driver.transport.slots_wanted)
    wait_until(lambda: driver.transport.slots_wanted)


class TestUnderALimit(Harness):
    client_class = CountedClient

    @pytest.mark.parametrize("width", [0.03, PATIENCE], ids=["rate", "quota"])
    def test_one_client_and_one_thread_carry_every_request_and_none_is_early(self, width):
        everybody, CountedClient.instances = threading.Barrier(40, timeout=PATIENCE), 0
        server = self.serve({"/": lambda request: (everybody.wait(), "ok")[1]}, tls=True, handshake_delay=0.05)
        driver, before, slots = self.driver(limited=True), transport_threads(), []
        driver.transport.submit(fetches := [Fetch("GET", server.url()) for _ in range(40)])
        deadline = time.monotonic() + PATIENCE
        while len(server.received) < 40 and time.monotonic() < deadline:
            slots.append(time.monotonic() + 0.02)
            driver.transport.grant([(slots[-1], slots[-1] + width)])
            time.sleep(0.01)
            assert len(transport_threads() - before) <= 3  # With a spare one, and the one that closes idle clients.
        driver.wait_for(*fetches)
        assert all(fetch.response for fetch in fetches)
        assert (CountedClient.instances, server.connections) == (1, 40)
        assert all(at >= slot for at, slot in zip(sorted(each.at for each in server.received), slots, strict=False))

    def test_a_request_that_waits_for_its_slot_holds_up_no_response_and_does_not_time_out(self):
        release = threading.Event()
        server = self.serve({"/": lambda request: release.wait(PATIENCE) and "ok"}, tls=True, handshake_delay=0.1)
        driver = self.driver(limited=True)
        driver.transport.submit([first := Fetch("GET", server.url())])
        driver.grant_now()
        wait_until(lambda: server.received)
        driver.transport.submit([second := Fetch("POST", server.url(), body=b"x" * 100_000, timeout=3)])
        miss_a_slot(driver, lambda: server.connections)
        release.set()
        driver.wait_for(first)
        time.sleep(second.timeout)
        assert len(server.received) == 1
        driver.grant_now()
        driver.wait_for(second)
        assert (second.error, len(server.received[1].body), server.connections) == (None, 100_000, 2)


class TestHttp2(Harness):
    client_class = CurlClient

    def serve_http2(self, **options):
        return self._stack.enter_context(Http2Server(**options))

    def test_requests_share_one_connection(self):
        server, driver = self.serve_http2(), self.driver()
        response = driver.response(server.origin + "/a?b=c")
        assert (response.status, response.headers["ETag"], response.text) == (200, "v1", "/a?b=c")
        driver.transport.submit(fetches := [Fetch("GET", server.origin + "/slow") for _ in range(50)])
        wait_until(lambda: len(server.received) == 51)
        server.release.set()
        driver.wait_for(*fetches)
        assert ({fetch.response.text for fetch in fetches}, len(server.connections)) == ({"/slow"}, 1)

    def test_a_failure_ends_only_its_own_stream(self):
        server, driver = self.serve_http2(), self.driver()
        driver.response(server.origin)
        driver.transport.submit([slow := Fetch("GET", server.origin + "/slow")])
        assert isinstance(driver.error(server.origin + "/cut"), errors.CutBody | errors.ConnectionLost)
        assert isinstance(driver.error(server.origin + "/large", max_bytes=100), errors.TooLarge)
        driver.transport.submit([late := Fetch("GET", server.origin + "/slow", timeout=1)])
        while late not in driver.finished:
            driver.response(server.origin)
            time.sleep(0.05)
        assert isinstance(late.error, errors.TimedOut)
        server.release.set()
        driver.wait_for(slow)
        assert (slow.error, len(server.connections)) == (None, 1)

    @pytest.mark.parametrize("others", [0, 1])
    def test_a_connection_that_has_gone_silent_is_given_up_at_the_first_timeout(self, others):
        server, driver = self.serve_http2(), self.driver()
        driver.response(server.origin)
        server.silent += server.connections
        driver.transport.submit(patient := [Fetch("GET", server.origin, timeout=600)] * others)
        assert isinstance(driver.error(server.origin, timeout=0.2), errors.TimedOut)
        driver.wait_for(*patient)
        assert all(fetch.response for fetch in patient)
        assert driver.response(server.origin).status == 200

    def test_a_request_that_must_not_be_sent_twice_does_not_offer_http2(self):
        server = self.serve({"/": "ok"}, tls=True)
        server._context.set_alpn_protocols(["h2", "http/1.1"])
        assert self.driver().response(server.url(), "POST").text == "ok"

    @pytest.mark.parametrize("busy", [False, True])
    def test_a_request_that_starts_early_waits_for_its_slot_without_holding_up_others(self, busy):
        server, driver = self.serve_http2(), self.driver(limited=True)
        driver.grant_now()
        driver.response(server.origin)
        slow = [Fetch("GET", server.origin + "/slow")] * busy
        driver.transport.submit(slow)
        driver.grant_now(busy)
        wait_until(lambda: len(server.received) == 1 + busy)
        queue = driver.transport._queue
        for _ in range(5):
            queue._slots.note_connect_time(2)
        opens = time.monotonic() + 0.6
        slots = [opens, opens + 0.1]
        driver.transport.grant([(slot, slot + PATIENCE) for slot in slots])
        driver.transport.submit(early := [Fetch("GET", server.origin + "/early") for _ in slots])
        wait_until(lambda: len(queue.waiting) == 2 or time.monotonic() > opens)
        server.release.set()
        driver.wait_for(*slow, *early)
        assert driver.finished[1 : 1 + busy] == slow
        assert all(fetch.response for fetch in slow + early)
        assert all(at >= slot for (_, at), slot in zip(server.received[1 + busy :], slots, strict=True))

    def test_a_request_that_was_withdrawn_while_it_waited_is_never_written(self):
        server, driver = self.serve_http2(handshake_delay=0.1), self.driver(limited=True)
        driver.transport.submit([fetch := Fetch("GET", server.origin + "/withdrawn")])
        miss_a_slot(driver, lambda: len(server.connections))
        assert driver.transport.withdraw() == [fetch]
        driver.grant_now()
        driver.response(server.origin + "/next")
        assert [path for path, _ in server.received] == ["/next"]
