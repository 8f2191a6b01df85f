"""Runs a blocking client, with a thread for each request in flight."""

from functools import partial
from time import monotonic
from typing import Any

from pulling.errors import OutOfResources
from pulling.transport import exchange, screening
from pulling.transport.client import Client
from pulling.transport.concurrency import MOST_IN_FLIGHT
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.sender import BATCH, TICK, Sender
from pulling.transport.threads import spawn


class ThreadedSender(Sender):
    """Each sending thread holds a client, and takes hop after hop from the queue.

    The dispatching thread adds sending threads, and gives slots to those that wait for one.
    """

    blocking = True
    in_flight_when_busy = 2
    in_flight_when_idle = 16

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._running: list[Hop] = []  # One that is queued again may be in it twice for a moment.
        self._finished: list[Fetch] = []

    def _dispatch(self) -> None:
        queue = self.queue
        while True:
            self._notified = False
            self._add_threads()
            # These are read before the report, so that a fetch which finishes after it is reported on the next round.
            running, queued = len(self._running), bool(queue.queued)
            sleep = self._assign_slots()
            self._report_finished()
            if not (queued or queue.queued or queue.waiting):
                return
            # Hops that wait for a slot need no polling. With many transports, polling would take so much CPU that they
            # missed their slots.
            self._sleep(min(sleep, TICK) if queued and running > len(queue.waiting) else sleep)

    def _add_threads(self) -> None:
        if not self.queue.queued:
            return
        with self._lock:
            self._update_allowed(self._running)
        # Starting threads is slow, so stop after a tick: connected hops may be waiting to be given their slots.
        until = monotonic() + TICK
        while True:
            with self._lock:
                if (hop := self._next_hop()) is None:
                    return
            client = self._idle.take()
            hop.extra_connection = client is None and len(self._running) > 1
            try:
                spawn(partial(self._send_from, hop, client))
            except OutOfResources as error:
                self._end(hop, error, client, take_next=False)
            if monotonic() > until:
                self.notify()
                return

    def _next_hop(self) -> Hop | None:
        running = len(self._running)
        if running >= MOST_IN_FLIGHT or self._is_paused(running):
            return None
        hop = self.queue.start(at_capacity=running >= self._allowed)
        if hop is not None:
            hop.began = monotonic()
            self._running.append(hop)
        return hop

    def _send_from(self, hop: Hop | None, client: Client | None) -> None:
        """Send this hop, and then others for as long as there are any that may start."""
        while hop is not None:
            outcome: exchange.Outcome
            try:
                exchange.begin(hop)
                if client is None:
                    client = self._new_client()
                if screening.is_needed(hop, client):
                    screening.screen(hop, client)
                outcome = client.send(hop)
            except Exception as error:
                outcome = error
            hop = self._end(hop, outcome, client)
            del outcome  # Its traceback holds this frame, and that cycle would keep a body in memory.

    def _end(self, hop: Hop, outcome: exchange.Outcome, client: Client | None, take_next: bool = True) -> Hop | None:
        """Settle a hop, and return the next for its thread and client."""
        finished = self._settle(hop, outcome, len(self._running) - 1)
        with self._lock:
            self._running.remove(hop)
            following = self._next_hop() if take_next else None
        if following is None and client is not None:
            self._idle.keep(client)  # Before the report, so that a request made in reply finds the connection.
        if finished:
            with self._lock:
                self._finished.append(hop.fetch)
        # While hops are queued, the dispatching thread reports a whole batch every tick.
        if following is None or not self.queue.queued or len(self._finished) >= BATCH:
            self._report_finished()
        return following

    def _report_finished(self) -> None:
        with self._lock:
            finished, self._finished = self._finished, []
        self._report(finished)
