"""Runs a concurrent client, with one thread for all the requests in flight."""

from collections import deque
from functools import partial
from time import monotonic
from typing import Any, cast

from pulling.transport import exchange, screening
from pulling.transport.client import ConcurrentClient
from pulling.transport.concurrency import MOST_IN_FLIGHT
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.idle import close_client
from pulling.transport.sender import BATCH, TICK, Sender
from pulling.transport.threads import spawn

_LONGEST_WAIT = 60.0


class MultiplexedSender(Sender):
    """The dispatching thread does all the work. It holds a client only while hops are running."""

    blocking = False
    in_flight_when_busy = 32
    in_flight_when_idle = 64

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._client: ConcurrentClient | None = None
        self._running: dict[Hop, None] = {}
        self._most_running = 0  # At once, and so how many connections the client may be expected to have.
        self._finished: list[Fetch] = []
        self._screened: deque[tuple[Hop, Exception | None]] = deque()  # Running hops that the client is yet to get.

    def _interrupt(self) -> None:
        if self._client is None:
            super()._interrupt()
        else:
            self._client.interrupt()

    def _dispatch(self) -> None:
        try:
            self._serve()
        except Exception as error:  # The client itself broke. Its hops fail, and the queued ones get a new client.
            if (client := self._detach_client()) is not None:
                close_client(client)
            while self._running:
                self._end(self._running.popitem()[0], error)
            self.notify()

    def _serve(self) -> None:
        queue, running = self.queue, self._running
        next_tick = 0.0
        while True:
            self._notified = False
            self._start_hops()
            timeout = min(self._assign_slots(), _LONGEST_WAIT) if queue.limited else _LONGEST_WAIT
            if queue.queued and (self._finished or not queue.limited):
                timeout = min(timeout, TICK)
            if not running and (client := self._detach_client()) is not None:
                self._idle.keep(client)
            now = monotonic()
            if now >= next_tick or not (queue.queued and running) or len(self._finished) >= BATCH:
                next_tick = now + TICK
                finished, self._finished = self._finished, []
                self._report(finished)
                del finished
                if queue.queued:
                    self._update_allowed(running)
            if self._client is not None:
                self._work(self._client, timeout)
            elif not queue.queued:
                return
            elif not self._notified:
                self._sleep(timeout)

    def _work(self, client: ConcurrentClient, timeout: float) -> None:
        if self._screened:
            self._start_screened(client)
            timeout = 0
        while self.queue.resumable:
            if (hop := self.queue.resumable.popleft()) in self._running:
                client.resume(hop)
        for hop, outcome in client.wait(timeout):
            del self._running[hop]
            self._end(hop, outcome)

    def _start_hops(self) -> None:
        queue, running = self.queue, self._running
        while queue.queued and len(running) < MOST_IN_FLIGHT:
            if self._paused_until and self._is_paused(len(running)):
                return
            if (hop := queue.start(at_capacity=len(running) >= self._allowed)) is None:
                return
            if len(running) >= self._most_running:
                self._most_running = len(running) + 1
                hop.extra_connection = bool(running)
            try:
                exchange.begin(hop)
                client = self._client or self._attach_client()
                if screening.is_needed(hop, client):
                    spawn(partial(self._screen, hop, client))
                else:
                    client.start(hop)
            except Exception as error:
                self._end(hop, error)
            else:
                running[hop] = None

    def _screen(self, hop: Hop, client: ConcurrentClient) -> None:
        """This runs on a thread of its own, since a look-up would hold up every other request."""
        try:
            screening.screen(hop, client)
        except Exception as error:
            self._screened.append((hop, error))
        else:
            self._screened.append((hop, None))
        self.notify()

    def _start_screened(self, client: ConcurrentClient) -> None:
        while self._screened:
            hop, refusal = self._screened.popleft()
            if hop not in self._running:  # It failed with a client that broke.
                continue
            try:
                if refusal:
                    raise refusal
                client.start(hop)
            except Exception as error:
                del self._running[hop]
                self._end(hop, error)

    def _attach_client(self) -> ConcurrentClient:
        if (kept := self._idle.take()) is None:
            self._most_running = 1
        client = cast("ConcurrentClient", kept or self._new_client())
        with self._lock:
            self._client = client
            if self._notified:  # That came when there was no client to tell.
                client.interrupt()
        return client

    def _detach_client(self) -> ConcurrentClient | None:
        with self._lock:
            client, self._client = self._client, None
        return client

    def _end(self, hop: Hop, outcome: exchange.Outcome) -> None:
        if self._settle(hop, outcome, len(self._running)):
            self._finished.append(hop.fetch)
