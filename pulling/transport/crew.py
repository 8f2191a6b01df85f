"""Runs a blocking client, with a thread for each request in flight."""

from __future__ import annotations

from math import inf
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic
from typing import TYPE_CHECKING, Any

from pulling.errors import ConnectionFailed
from pulling.transport import exchange
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.runner import BATCH, TICK, Runner
from pulling.transport.width import MOST_IN_FLIGHT, Width

if TYPE_CHECKING:
    from pulling.clients import Client

Inbox = SimpleQueue[Hop | None]

# Slots are wider than this, and fewer wake-ups leave more time for the work.
_SHORTEST_SLEEP = 0.002


class Crew(Runner):
    """Each worker has a client of its own and helps itself to the next hop. The leader keeps time and adds workers."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._width = Width(least=2, step=0.00008)
        self._nudges: SimpleQueue[None] = SimpleQueue()
        self._running: dict[Inbox, Hop] = {}
        self._idle: dict[Inbox, None] = {}
        self._finished: list[Fetch] = []

    def close(self) -> None:
        super().close()
        with self._lock:
            while self._idle:
                self._idle.popitem()[0].put(None)

    def _interrupt(self) -> None:
        self._nudges.put(None)

    def _lead(self) -> None:
        while True:
            self._nudged = False
            self._dispatch()
            # Read before the tick and the flush, so that whatever a worker does after them is seen next time.
            busy = bool(self._running and self.backlog.queued)
            again, ask = self.backlog.tick()
            self._flush()
            if ask:
                self._call(self._wake)
            sleep = again - monotonic()
            if busy and not 0 < sleep < TICK:
                sleep = TICK
            idle = sleep == inf
            if idle:
                sleep = 0 if self.backlog.closed else self._options.keep_alive
            try:
                self._nudges.get(timeout=max(sleep, _SHORTEST_SLEEP))
            except Empty:
                if idle and self._retire():
                    return

    def _dispatch(self) -> None:
        """Hand out the hops that may start: to the workers that idled least, so that spare ones end."""
        if not self.backlog.queued:
            return
        with self._lock:
            self._width.adjust(self._running.values())
        # In bounded rounds, since starting a thread is slow and hops may be waiting for their slots.
        until = monotonic() + TICK
        while monotonic() < until:
            with self._lock:
                if (hop := self._next_hop()) is None:
                    return
                known = bool(self._idle)
                inbox = self._idle.popitem()[0] if known else Inbox()
                hop.extra = not known and bool(self._running)
                self._running[inbox] = hop
            inbox.put(hop)
            if not known:
                self._hire(inbox, hop)
        self.nudge()

    def _hire(self, inbox: Inbox, hop: Hop) -> None:
        try:
            Thread(target=self._work, args=(inbox,), name="pulling-fetch", daemon=True).start()
        except RuntimeError:
            with self._lock:
                del self._running[inbox]
            if self.backlog.settle(hop, ConnectionFailed("no more threads can be started")):
                self.report([hop.fetch])

    def _next_hop(self) -> Hop | None:
        running = len(self._running)
        hop = self.backlog.start(crowded=running >= self._width.allowed) if running < MOST_IN_FLIGHT else None
        if hop is not None:
            hop.began = monotonic()
        return hop

    def _work(self, inbox: Inbox) -> None:
        client: Client | None = None
        hop = inbox.get()
        while hop is not None:
            outcome: exchange.Outcome
            try:
                client = client or self._client_class(self._options)
                exchange.begin(hop)
                outcome = client.send(hop)
                self._width.note(hop)
            except Exception as error:
                outcome = error
            ended = self.backlog.settle(hop, outcome)
            del outcome  # Its traceback would keep a body in memory while this thread idles.
            with self._lock:
                if ended:
                    self._finished.append(hop.fetch)
                del self._running[inbox]
                if (hop := self._next_hop()) is not None:
                    self._running[inbox] = hop
                else:
                    self._idle[inbox] = None
            # While hops are queued the leader comes by every tick, and reports a whole batch.
            if hop is None or not self.backlog.queued or len(self._finished) >= BATCH:
                self._flush()
            if hop is None:
                hop = self._rest(inbox)
        if client is not None:
            self._call(client.close)

    def _rest(self, inbox: Inbox) -> Hop | None:
        try:
            return inbox.get(timeout=0 if self.backlog.closed else self._options.keep_alive)
        except Empty:
            with self._lock:
                if inbox in self._idle:
                    del self._idle[inbox]
                    return None
            return inbox.get()

    def _flush(self) -> None:
        with self._lock:
            finished, self._finished = self._finished, []
        self.report(finished)
