"""Runs a concurrent client, with one thread for all the requests in flight."""

from __future__ import annotations

from time import monotonic
from typing import TYPE_CHECKING, Any, cast

from pulling.transport import exchange
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.runner import BATCH, TICK, Runner
from pulling.transport.width import Width

if TYPE_CHECKING:
    from pulling.clients import ConcurrentClient


class Loop(Runner):
    """For lines with no limit only: a hop that waited for a slot would hold up all the others."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._width = Width(least=32, step=0.0002)
        self._client: ConcurrentClient | None = None
        self._running: dict[Hop, None] = {}
        self._finished: list[Fetch] = []

    def _interrupt(self) -> None:
        if self._client is not None:
            self._client.interrupt()

    def _lead(self) -> None:
        while True:
            try:
                self._serve()
            except Exception as error:
                self._fail_all(error)
            with self._lock:
                client, self._client = self._client, None
            if client is not None:
                self._call(client.close)
            if self._retire():
                return

    def _serve(self) -> None:
        backlog, running = self.backlog, self._running
        busy_at = next_tick = monotonic()
        while True:
            self._nudged = False
            self._fill()
            now = monotonic()
            if running or self._finished:
                busy_at = now
            if now >= next_tick or not backlog.queued or len(self._finished) >= BATCH:
                next_tick = now + TICK
                self.report(self._finished)
                self._finished = []
                if backlog.queued:
                    self._width.adjust(running)
            timeout = TICK if backlog.queued else busy_at + self._options.keep_alive - now
            if self._client is None or (not running and (timeout <= 0 or backlog.closed)):
                return
            if running and not backlog.queued:
                timeout = 60.0
            self._collect(self._client.wait(timeout))

    def _collect(self, ended: list[tuple[Hop, exchange.Outcome]]) -> None:
        for hop, outcome in ended:
            del self._running[hop]
            if not isinstance(outcome, Exception):
                self._width.note(hop)
            self._settle(hop, outcome)

    def _fill(self) -> None:
        while len(self._running) < self._width.allowed and (hop := self.backlog.start()):
            self._start(hop)

    def _start(self, hop: Hop) -> None:
        try:
            if self._client is None:
                client = cast("ConcurrentClient", self._client_class(self._options))
                client.interrupt()  # A nudge may come before there is a client to tell.
                self._client = client
            exchange.begin(hop)
            self._client.start(hop)
        except Exception as error:
            self._settle(hop, error)
        else:
            self._running[hop] = None

    def _fail_all(self, error: Exception) -> None:
        """The client itself broke. Its hops fail, and the queued ones get a new client."""
        while self._running:
            self._settle(self._running.popitem()[0], error)
        self.nudge()

    def _settle(self, hop: Hop, outcome: exchange.Outcome) -> None:
        if self.backlog.settle(hop, outcome):
            self._finished.append(hop.fetch)
