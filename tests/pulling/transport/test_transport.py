import socket
import threading
import time
from queue import SimpleQueue

import pytest

from pulling import errors
from pulling.clients import Client, CurlClient
from pulling.clients.conformance.harness import PATIENCE, wait_until
from pulling.transport import ConnectionOptions, Fetch, Transport

URL = "http://provider.test/"


class Instant(Client):
    def send(self, hop):
        hop.ready()
        return 200, {}


def transport_threads():
    return {thread for thread in threading.enumerate() if thread.name.startswith("pulling-")}


def test_fetches_are_sent_in_order_one_for_each_slot(serve, drive, client_class):
    server, driver = serve({"/": "ok"}), drive(client_class, limited=True)
    fetches = [Fetch("GET", server.url(f"/?n={n}")) for n in range(4)]
    driver.transport.submit(fetches)
    for n, fetch in enumerate(fetches):
        assert (driver.transport.slots_wanted, len(server.received)) == (4 - n, n)
        driver.grant_now()
        driver.wait_for(fetch)
    assert [request.params["n"] for request in server.received] == ["0", "1", "2", "3"]


def test_an_urgent_fetch_overtakes_those_that_wait(serve, drive, client_class):
    server, driver = serve({"/": "ok"}), drive(client_class, limited=True)
    fetches = [Fetch("GET", server.url(), priority=priority) for priority in (5, 1, 5, 0, 1)]
    for fetch in fetches:
        driver.transport.submit([fetch])
    for index in (3, 1, 4, 0, 2):
        driver.grant_now()
        driver.wait_for(fetches[index])


def test_a_fetch_names_the_origin_that_answered_last(serve, drive):
    other = serve({"/": 503})
    drive().run(fetch := Fetch("GET", serve({"/": (302, "", {"Location": other.url()})}).url()))
    assert fetch.last_origin == other.origin


def test_idle_transports_share_one_thread(serve, drive, client_class):
    server, before = serve({"/": "ok"}), transport_threads()
    for _ in range(20):
        drive(client_class, keep_alive=600).response(server.url())
    wait_until(lambda: len(transport_threads() - before) <= 1)
    assert len(server.open) == 20


def test_a_slot_that_has_passed_is_not_used_and_another_is_asked_for(drive):
    driver = drive(Instant, limited=True)
    driver.transport.grant([(time.monotonic() - 1, time.monotonic())])
    driver.transport.submit([Fetch("GET", URL)])
    driver.wakes.get(timeout=PATIENCE)
    assert (driver.transport.slots_wanted, driver.finished) == (1, [])


def test_the_slot_of_a_request_that_could_not_connect_goes_to_the_next(serve, drive):
    server, driver = serve({"/": "ok"}), drive(limited=True)
    driver.grant_now()
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        driver.error(f"http://127.0.0.1:{unused.getsockname()[1]}/")
    assert driver.response(server.url()).text == "ok"


def test_a_transport_that_only_waits_for_slots_sleeps_until_it_is_given_some(drive):
    sleeps = []

    class WritesTwice(Instant):
        def send(self, hop):
            hop.ready()
            return super().send(hop)

    class Notifications(SimpleQueue):
        def get(self, timeout):
            sleeps.append(timeout)
            return super().get(timeout=timeout)

    driver = drive(WritesTwice, limited=True, keep_alive=600)
    driver.transport._sender._notifications = Notifications()
    driver.transport.submit([Fetch("GET", URL), Fetch("GET", URL)])
    driver.grant_now()
    wait_until(lambda: driver.transport.slots_wanted == 2 and sleeps and sleeps[-1] > 60)


def test_withdrawing_returns_the_unwritten_in_order_and_drops_the_slots(drive):
    driver, fetches = drive(Instant, limited=True), [Fetch("GET", URL) for _ in range(3)]
    driver.transport.grant([(time.monotonic() + 600, time.monotonic() + 601)] * 3)
    driver.transport.submit(fetches)
    assert driver.transport.slots_wanted == 0
    assert driver.transport.withdraw() == fetches
    driver.transport.submit(fetches)
    assert driver.transport.slots_wanted == 3


def test_a_request_that_is_still_connecting_can_be_withdrawn(drive, client_class):
    driver = drive(client_class)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        driver.transport.submit([fetch := Fetch("POST", f"https://127.0.0.1:{listener.getsockname()[1]}/")])
        with listener.accept()[0]:
            assert driver.transport.withdraw() == [fetch]
        driver.error(fetch.url, timeout=0.05)
    assert (fetch in driver.finished, fetch.error) == (False, None)


def test_of_half_followed_redirects_a_get_is_withdrawn_and_a_post_stays(serve, drive):
    server, driver = serve({"/": (303, "", {"Location": "/next"}), "/next": "ok"}), drive(limited=True)
    get, post = Fetch("GET", server.url()), Fetch("POST", server.url())
    driver.transport.submit([get])
    driver.grant_now()
    wait_until(lambda: get.redirected and driver.transport.slots_wanted)
    assert driver.transport.withdraw() == [get]
    driver.transport.submit([post])
    driver.grant_now()
    wait_until(lambda: post.redirected and driver.transport.slots_wanted)
    assert (driver.transport.withdraw(), driver.transport.slots_wanted) == ([], 1)
    driver.grant_now()
    driver.wait_for(post)
    assert post.response.text == "ok"


def test_closing_interrupts_what_waits_and_lets_what_is_in_flight_end(serve, drive, client_class):
    release = threading.Event()
    server = serve({"/": lambda request: release.wait(PATIENCE) and "ok"})
    driver = drive(client_class, limited=True)
    flying, waiting = Fetch("GET", server.url()), Fetch("POST", server.url())
    driver.transport.submit([flying, waiting])
    driver.grant_now()
    wait_until(lambda: server.received)
    driver.transport.close()
    release.set()
    driver.wait_for(flying, waiting)
    assert (flying.response.text, type(waiting.error), waiting.error.sent) == ("ok", errors.Interrupted, False)
    with pytest.raises(RuntimeError, match="closed"):
        driver.transport.submit([Fetch("GET", URL)])


@pytest.mark.parametrize("limited", [False, True])
def test_each_fetch_comes_back_once_while_withdrawals_race_with_sending(serve, drive, client_class, limited):
    server, driver = serve({"/": "ok"}), drive(client_class, limited=limited)
    fetches, withdrawn = [Fetch("POST", server.url(f"/?n={n}")) for n in range(400)], []
    for start in range(0, 400, 10):
        driver.transport.submit(fetches[start : start + 10])
        driver.grant_now(10)
        time.sleep(start % 70 / 20_000)
        withdrawn += driver.transport.withdraw()
    wait_until(lambda: len(driver.finished) + len(withdrawn) >= 400)
    assert sorted(map(id, driver.finished + withdrawn)) == sorted(map(id, fetches))
    assert sorted(request.url for request in server.received) == sorted(fetch.url for fetch in driver.finished)


def test_threads_end_when_idle_and_return_for_new_work(serve, drive, client_class):
    server, before = serve({"/": "ok"}), transport_threads()
    driver = drive(client_class, keep_alive=0.02)
    assert transport_threads() <= before
    for _ in range(3):
        driver.response(server.url())
        wait_until(lambda: transport_threads() <= before)


def test_a_kept_connection_holds_no_thread(serve, drive):
    everybody = threading.Barrier(20, timeout=PATIENCE)
    server, before = serve({"/": lambda request: (everybody.wait(), "ok")[1]}), transport_threads()
    drive(keep_alive=600).run(*(Fetch("GET", server.url()) for _ in range(20)))
    wait_until(lambda: len(transport_threads() - before) <= 1)
    assert len(server.open) == 20


def test_slow_requests_do_not_hold_up_a_quick_one(serve, drive, client_class):
    release = threading.Event()
    server = serve({"/slow": lambda request: release.wait(PATIENCE) and "ok", "/": "ok"})
    driver = drive(client_class)
    driver.response(server.url())
    driver.transport.submit([Fetch("GET", server.url("/slow")) for _ in range(60)])
    driver.response(server.url())
    assert len(driver.finished) == 2
    release.set()


def test_a_failing_callback_is_logged_and_the_transport_goes_on(caplog):
    def done(fetches):
        raise KeyError

    transport = Transport(Instant, ConnectionOptions(), limited=False, done=done, wake=lambda: None)
    for count in (1, 2):
        transport.submit([Fetch("GET", URL)])
        wait_until(lambda count=count: caplog.text.count("callback failed") == count)
    transport.close()


def test_a_client_that_skips_ready_is_told_so(drive):
    class Hasty(Client):
        def send(self, hop):
            return 200, {}

    error = drive(Hasty).error(URL)
    assert ("hop.ready()" in str(error), error.sent) == (True, True)


def test_a_broken_concurrent_client_fails_its_fetches_and_is_replaced(serve, drive):
    class BrokenOnce(CurlClient):
        faults = [KeyError("secret")]

        def wait(self, timeout):
            if self.faults:
                raise self.faults.pop()
            return super().wait(timeout)

    server, driver = serve({"/": "ok"}), drive(BrokenOnce)
    assert str(driver.error(server.url())) == f"{server.origin}: could not connect: KeyError"
    assert driver.response(server.url()).text == "ok"


def test_a_server_with_slow_handshakes_that_closes_each_connection_is_still_served(serve, drive, client_class):
    """The handshake is many slots wide, so no request can make the slot that it came with."""
    server = serve({"/": "ok"}, tls=True, handshake_delay=0.2, keep_alive=False)
    driver, fetches = drive(client_class, limited=True), [Fetch("GET", server.url()) for _ in range(30)]
    unsubmitted, slots = list(fetches), []
    deadline = time.monotonic() + PATIENCE
    while len(driver.finished) < len(fetches) and time.monotonic() < deadline:
        if not driver.transport.slots_wanted and unsubmitted:
            driver.transport.submit([unsubmitted.pop()])
        slots.append(time.monotonic() + 0.1)
        driver.transport.grant([(slots[-1], slots[-1] + 0.03)])
        time.sleep(0.02)
    assert all(fetch.response for fetch in fetches)
    assert server.connections == len(fetches)
    assert all(at >= slot for at, slot in zip(sorted(request.at for request in server.received), slots, strict=False))


def test_the_transport_says_how_far_ahead_slots_must_be_granted(serve, drive, client_class):
    server = serve({"/": "ok"}, tls=True, handshake_delay=0.05, keep_alive=False)
    driver = drive(client_class, limited=True)
    assert driver.transport.connect_time == 0
    for _ in range(4):
        driver.grant_now()
        driver.response(server.url())
    assert driver.transport.connect_time > 0.05


def test_the_handshakes_of_a_burst_are_not_taken_for_the_usual_connect_time(serve, drive, client_class):
    """Were they, every request would start that much early, tie up a connection, and so call for yet more."""
    everybody = threading.Barrier(10, timeout=PATIENCE)
    server = serve({"/": lambda request: (everybody.wait(), "ok")[1]}, tls=True, handshake_delay=0.1)
    driver = drive(client_class, limited=True)
    driver.grant_now(10)
    driver.run(*(Fetch("GET", server.url()) for _ in range(10)))
    assert driver.transport.connect_time == 0
