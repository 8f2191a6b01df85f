"""Bodies are counted as they come and go, and large ones wait for room without holding up small ones."""

import errno
import gzip
import random
import threading
from queue import SimpleQueue

import pytest

from pulling import errors
from pulling.clients.conformance.harness import PATIENCE, wait_until
from pulling.clients.conformance.servers import Raw
from pulling.transport import ConnectionOptions, Fetch, Transport, body, memory, memory_is_short

LARGE = random.Random(1).randbytes(400_000)


@pytest.fixture(autouse=True)
def _small_budgets(monkeypatch):
    for name in ("request_bodies", "arriving", "small_responses", "large_responses"):
        monkeypatch.setattr(memory, name, memory.Budget(300_000))


@pytest.fixture
def holding(client_class):
    """Give a transport whose responses are held until the test releases them, and a function that takes the next."""
    done = SimpleQueue()
    transport = Transport(
        client_class, ConnectionOptions(), limited=False, done=lambda all: list(map(done.put, all)), wake=lambda: None
    )
    yield transport, lambda: done.get(timeout=PATIENCE)
    transport.close()


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_large_responses_wait_for_room_by_priority_and_a_small_one_passes_them(serve, holding, coding):
    content = LARGE if coding == "identity" else bytes(400_000)
    large = 200, content if coding == "identity" else gzip.compress(content), {"Content-Encoding": coding}
    server, (transport, take) = serve({"/large": large, "/small": bytes(100_000)}), holding
    transport.submit([Fetch("GET", server.url("/large"))])
    held = take()
    assert memory_is_short()
    transport.submit([Fetch("GET", server.url("/large"), priority=priority) for priority in (3, 1, 2)])
    wait_until(lambda: len(memory._waiting) == 3)
    transport.submit([small := Fetch("GET", server.url("/small"))])
    assert take() is small
    small.release()
    for priority in (1, 2, 3):
        held.release()
        held.release()
        held = take()
        assert (held.priority, held.response.content == content) == (priority, True)
    held.release()
    wait_until(lambda: (memory.arriving.total, body.spool._file) == (0, None))
    assert not memory_is_short()


def test_request_bodies_count_until_they_are_withdrawn_or_released(serve, drive, client_class):
    server, driver = serve({"/": "ok"}), drive(client_class, limited=True)
    for finish in (driver.transport.withdraw, driver.grant_now, driver.transport.close):
        driver.transport.submit([Fetch("POST", server.url(), body=LARGE)])
        assert memory_is_short()
        finish()
        wait_until(lambda: not memory_is_short())


def test_a_body_that_is_cut_or_too_large_leaves_nothing_behind(serve, drive, client_class):
    cut = Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 999999\r\n\r\n" + LARGE)
    server, driver = serve({"/cut": cut, "/": LARGE}), drive(client_class)
    assert isinstance(driver.error(server.url("/cut")), errors.CutBody)
    assert isinstance(driver.error(server.url(), max_bytes=350_000), errors.TooLarge)
    assert (memory.arriving.total, body.spool._file) == (0, None)


def test_with_a_full_disk_only_a_body_that_can_be_asked_for_again_gives_way(serve, drive, client_class, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(body.os, "pwrite", full)
    server, driver = serve({"/": LARGE}), drive(client_class)
    assert driver.response(server.url()).content == LARGE
    memory.arriving.hold("other bodies", 300_000)
    assert isinstance(driver.error(server.url()), errors.OutOfResources)
    assert driver.response(server.url(), "POST").content == LARGE


@pytest.mark.parametrize("content", [LARGE, gzip.compress(bytes(5000))], ids=["plain", "gzip"])
def test_a_response_that_is_too_large_still_gives_its_status_and_headers(serve, drive, client_class, content):
    headers = {"Retry-After": "9", "Content-Encoding": "identity" if content is LARGE else "gzip"}
    error = drive(client_class).error(serve({"/": (429, content, headers)}).url(), max_bytes=1000)
    assert (type(error), error.status, error.headers["retry-after"]) == (errors.TooLarge, 429, "9")


def test_hundreds_of_unfinished_megabytes_do_not_grow_the_process(serve, pull_in_child):
    everybody, content = threading.Barrier(250, timeout=PATIENCE * 2), bytes(1_000_000)

    def all_but_finish_together(connection):
        connection.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 1000001\r\n\r\n" + content)
        everybody.wait()
        connection.sendall(b"x")

    result = pull_in_child(serve({"/": Raw(all_but_finish_together)}).url(), 250, handler_seconds=0.002)
    assert result["outcomes"] == {"1000001": 250}
    assert result["peak_mb"] < 220


def test_bombs_that_arrive_together_do_not_grow_the_process(serve, pull_in_child):
    everybody, bomb = threading.Barrier(5, timeout=PATIENCE), gzip.compress(bytes(1_000_000)) * 60
    server = serve({"/": lambda request: (everybody.wait(), (200, bomb, {"Content-Encoding": "gzip"}))[1]})
    result = pull_in_child(server.url(), 5)
    assert result["outcomes"] == {"TooLarge": 5}
    assert result["peak_mb"] < 220
