"""Drives a client through a real transport, as a worker does."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from queue import SimpleQueue
from typing import Any

import pytest

from pulling.clients import Client
from pulling.clients.conformance.servers import Server, certificates
from pulling.errors import PullError
from pulling.response import Response
from pulling.transport import ConnectionOptions, Fetch, Transport

PATIENCE = 30.0


def wait_until(fact: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not fact():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


class Driver:
    """A transport, and what came back from it."""

    def __init__(self, client_class: type[Client], *, limited: bool = False, **options: Any) -> None:
        self.finished: list[Fetch] = []
        self.wakes: SimpleQueue[None] = SimpleQueue()
        self.transport = Transport(
            client_class,
            ConnectionOptions(**{"verify": certificates().ca_file, **options}),
            limited=limited,
            done=self._take,
            wake=lambda: self.wakes.put(None),
        )

    def _take(self, fetches: list[Fetch]) -> None:
        for fetch in fetches:
            fetch.release()
        self.finished += fetches

    def run(self, *fetches: Fetch) -> None:
        self.transport.submit(list(fetches))
        self.wait_for(*fetches)

    def wait_for(self, *fetches: Fetch) -> None:
        wait_until(lambda: set(self.finished).issuperset(fetches))
        assert all((fetch.response is None) != (fetch.error is None) for fetch in fetches)

    def grant_now(self, count: int = 1) -> None:
        self.transport.grant([(time.monotonic(), time.monotonic() + PATIENCE)] * count)

    def response(self, url: str, method: str = "GET", **options: Any) -> Response:
        self.run(fetch := Fetch(method, url, **options))
        assert fetch.response is not None, repr(fetch.error)
        return fetch.response

    def error(self, url: str, method: str = "GET", **options: Any) -> PullError:
        self.run(fetch := Fetch(method, url, **options))
        assert fetch.error is not None, repr(fetch.response)
        return fetch.error


class Harness:
    """Gives each test servers and transports, and closes them afterwards."""

    client_class: type[Client]

    @pytest.fixture(autouse=True)
    def _surroundings(self, monkeypatch: pytest.MonkeyPatch) -> Iterator[None]:
        for name in list(os.environ):
            if name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        with ExitStack() as self._stack:
            yield

    def serve(self, answers: dict[str, Any] | None = None, **options: Any) -> Server:
        return self._stack.enter_context(Server(answers, **options))

    def driver(self, **options: Any) -> Driver:
        driver = Driver(self.client_class, **options)
        self._stack.callback(driver.transport.close)
        return driver
