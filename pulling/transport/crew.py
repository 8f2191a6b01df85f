"""Runs a blocking client, with a thread for each request in flight."""

from __future__ import annotations

from collections import deque
from contextlib import suppress
from functools import partial
from math import inf
from queue import Empty, SimpleQueue
from time import monotonic
from typing import TYPE_CHECKING, Any

from pulling.errors import ConnectionFailed
from pulling.transport import exchange
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.runner import BATCH, TICK, Runner
from pulling.transport.threads import spawn
from pulling.transport.width import MOST_IN_FLIGHT, Width

if TYPE_CHECKING:
    from pulling.clients import Client

# Slots are wider than this, and fewer wake-ups leave more time for the work.
_SHORTEST_SLEEP = 0.002
_SHORTEST_WATCH = 0.1  # Over requests in flight, whose clients will have to be closed.


class Crew(Runner):
    """Each worker holds a client and helps itself to the next hop. The leader keeps time and adds workers."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._width = Width(least=2, step=0.00008)
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._running: list[Hop] = []  # One that must reconnect may be in it twice for a moment.
        self._spare: deque[tuple[float, Client]] = deque()  # Each with the time at which it is closed.
        self._finished: list[Fetch] = []

    def _interrupt(self) -> None:
        self._nudges.put(None)

    def _lead(self) -> None:
        while True:
            self._nudged = False
            self._dispatch()
            # Read before the tick and the flush, so that whatever a worker does after them is seen next time.
            working = len(self._running) if self.backlog.queued else 0
            again, ask = self.backlog.tick()
            # Only a tick ends a wait for a slot. Were it watched, many waiting lines would make each other miss theirs.
            busy = working > self.backlog.waiting
            self._flush()
            if ask:
                self._call(self._wake)
            sleep = again - monotonic()
            if busy and not 0 < sleep < TICK:
                sleep = TICK
            sleep = min(sleep, self._close_spares())
            if sleep < inf:
                with suppress(Empty):
                    self._nudges.get(timeout=max(sleep, _SHORTEST_SLEEP))
            elif self._retire():
                return

    def _dispatch(self) -> None:
        """Hand out the hops that may start: with the clients that idled least, so that spare ones end."""
        if not self.backlog.queued:
            return
        with self._lock:
            self._width.adjust(self._running)
        # In bounded rounds, since starting a thread is slow and hops may be waiting for their slots.
        until = monotonic() + TICK
        while monotonic() < until:
            with self._lock:
                if (hop := self._next_hop()) is None:
                    return
                client = self._spare.pop()[1] if self._spare else None
                hop.extra = client is None and len(self._running) > 1
            self._hire(hop, client)
        self.nudge()

    def _hire(self, hop: Hop, client: Client | None) -> None:
        try:
            spawn(partial(self._work, hop, client))
        except RuntimeError:
            with self._lock:
                self._running.remove(hop)
                self._put_by(client)
            if self.backlog.settle(hop, ConnectionFailed("no more threads can be started")):
                self.report([hop.fetch])

    def _next_hop(self) -> Hop | None:
        running = len(self._running)
        hop = self.backlog.start(crowded=running >= self._width.allowed) if running < MOST_IN_FLIGHT else None
        if hop is not None:
            hop.began = monotonic()
            self._running.append(hop)
        return hop

    def _work(self, hop: Hop | None, client: Client | None) -> None:
        while hop is not None:
            outcome: exchange.Outcome
            try:
                client = client or self._client_class(self._options)
                exchange.begin(hop)
                outcome = client.send(hop)
                self._width.note(hop)
            except Exception as error:
                outcome = error
            hop = self._go_on(hop, outcome, client)
            del outcome  # Its traceback holds this frame, and that cycle would keep a body in memory.
        if self.backlog.closed:
            self.nudge()

    def _go_on(self, hop: Hop, outcome: exchange.Outcome, client: Client | None) -> Hop | None:
        """Settle a hop, and return the worker's next."""
        ended = self.backlog.settle(hop, outcome)
        with self._lock:
            if ended:
                self._finished.append(hop.fetch)
            self._running.remove(hop)
            if (following := self._next_hop()) is None:
                self._put_by(client)
        # While hops are queued the leader comes by every tick, and reports a whole batch.
        if following is None or not self.backlog.queued or len(self._finished) >= BATCH:
            self._flush()
        return following

    def _put_by(self, client: Client | None) -> None:
        if client is not None:
            self._spare.append((monotonic() + self._options.keep_alive, client))

    def _close_spares(self) -> float:
        """Close the clients that have idled for `keep_alive`, and return the seconds until another may have."""
        while True:
            with self._lock:
                if not self._spare:
                    return max(self._options.keep_alive, _SHORTEST_WATCH) if self._running else inf
                if (left := self._spare[0][0] - monotonic()) > 0 and not self.backlog.closed:
                    return left
                _, client = self._spare.popleft()
            self._call(client.close)

    def _flush(self) -> None:
        with self._lock:
            finished, self._finished = self._finished, []
        self.report(finished)
