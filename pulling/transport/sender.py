"""What the two ways of running a transport's client have in common."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Lock
from time import monotonic
from typing import ClassVar

from pulling.errors import Interrupted, OutOfResources
from pulling.transport import concurrency, exchange, memory, resources
from pulling.transport.client import Client
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.idle import IdleClients, make_room_for_connection
from pulling.transport.options import ConnectionOptions
from pulling.transport.send_queue import Reconnect, SendQueue
from pulling.transport.threads import spawn

logger = logging.getLogger("pulling.transport")

# While hops are queued, finished fetches are reported this often, or this many at a time.
TICK = 0.005
BATCH = 100

SHORTEST_SLEEP = 0.002  # Slots are wider than this, and fewer wake-ups leave more time for the work.
_PAUSE_AFTER_SHORTAGE = 0.1


class Sender(ABC):
    """Works through a send queue. Its dispatching thread exists only while there is something to dispatch."""

    blocking: ClassVar[bool]  # Whether a hop may block its thread to wait for a slot.
    in_flight_when_busy: ClassVar[int]  # To a quick server, while the process has no CPU to spare.
    in_flight_when_idle: ClassVar[int]

    def __init__(
        self,
        client_class: type[Client],
        options: ConnectionOptions,
        limited: bool,
        done: Callable[[list[Fetch]], None],
        wake: Callable[[], None],
    ) -> None:
        self.queue = SendQueue(limited=limited, blocking=self.blocking, notify=self.notify)
        self._idle = IdleClients(options.keep_alive)
        self._client_class = client_class
        self._options = options
        self._done = done
        self._wake = wake
        self._lock = Lock()
        self._dispatching = False
        self._notified = False
        self._notifications: SimpleQueue[None] = SimpleQueue()
        self._answers = 0
        self._allowed = concurrency.AT_FIRST
        self._paused_until = 0.0
        self._running_at_shortage = 0

    def notify(self) -> None:
        """Have the dispatching thread look at the queue now."""
        with self._lock:
            if self._dispatching:
                if not self._notified:
                    self._notified = True
                    self._interrupt()
                return
            if not (self.queue.queued or self.queue.waiting):
                return
            self._dispatching = self._notified = True
        try:
            spawn(self._dispatch_until_idle)
        except OutOfResources as error:
            self._dispatching = False
            self._fail(self.queue.withdraw(), error)

    def close(self) -> None:
        self._fail(self.queue.withdraw(closing=True), Interrupted("the worker stopped"))
        self._idle.close()
        self.notify()

    @abstractmethod
    def _dispatch(self) -> None:
        """Serve the queue until there is nothing to wait for, clearing `_notified` before each look at it."""

    def _interrupt(self) -> None:
        """End the dispatching thread's wait. The lock is held."""
        self._notifications.put(None)

    def _dispatch_until_idle(self) -> None:
        while True:
            self._dispatch()
            with self._lock:
                if not self._notified:
                    self._dispatching = False
                    return

    def _sleep(self, seconds: float) -> None:
        """Wait for that long, or until notified."""
        with suppress(Empty):
            self._notifications.get(timeout=min(seconds, 3600))

    def _assign_slots(self) -> float:
        """Give open slots to waiting hops, ask the worker for more, and return the seconds until the next is due."""
        again, ask = self.queue.assign_slots()
        if ask:
            self._call(self._wake)
        left = again - monotonic()
        # A hop that is due but was not started is held back by those in flight, which are looked at every tick.
        return max(left, SHORTEST_SLEEP) if left > 0 or not self.queue.queued else TICK

    def _update_allowed(self, running: Collection[Hop]) -> None:
        self._allowed = concurrency.allowed_in_flight(
            running, self._answers, when_busy=self.in_flight_when_busy, when_idle=self.in_flight_when_idle
        )

    def _new_client(self) -> Client:
        make_room_for_connection()
        return self._client_class(self._options)

    def _settle(self, hop: Hop, outcome: exchange.Outcome, others_running: int) -> bool:
        """Take the outcome of a hop. Return True if its fetch is finished, for the caller to report."""
        if not self.queue.end(hop):
            hop.discard_body()
            return False
        if not isinstance(outcome, Exception):
            self._answers += 1
        elif isinstance(outcome, Reconnect) or self._waits_out(hop, outcome, others_running):
            hop.discard_body()
            return self._requeue(hop)
        try:
            following = exchange.conclude(hop, outcome, memory.room_without_waiting())
        except exchange.NoRoom:
            self._conclude_later(hop, outcome)
            return False
        if following is not None:
            return self._requeue(following)
        _count_response(hop.fetch, memory.small_responses)
        return True

    def _waits_out(self, hop: Hop, error: Exception, others_running: int) -> bool:
        """Say whether a hop that met a shortage should be queued again, rather than be handed back to the worker.

        It should if a request of this transport will free what it needs, or if its fetch cannot start afresh.
        """
        if hop.written or not (isinstance(error, OutOfResources) or resources.is_shortage(error)):
            return False
        if others_running or (hop.sent and not hop.fetch.repeatable):
            self._paused_until = monotonic() + _PAUSE_AFTER_SHORTAGE
            self._running_at_shortage = others_running
            return True
        return False

    def _is_paused(self, running: int) -> bool:
        """Just after a shortage, a hop starts only in place of one that has ended, whose connection it can use."""
        return running >= self._running_at_shortage and monotonic() < self._paused_until

    def _requeue(self, hop: Hop) -> bool:
        """Queue a hop, or else finish its fetch and return True."""
        if self.queue.put_back(hop):
            self.notify()
            return False
        exchange.conclude(hop, Interrupted("the worker stopped"))
        hop.fetch.release()
        return True

    def _conclude_later(self, hop: Hop, outcome: exchange.Outcome) -> None:
        conclude = partial(self._conclude_large, hop, outcome)
        if hop.fetch.streams and not isinstance(outcome, Exception) and 200 <= outcome[0] < 300:
            with suppress(OutOfResources):  # It needs no room, and must not hold up the responses that wait for some.
                spawn(conclude)
                return
        memory.when_there_is_room(hop.fetch.priority, conclude)

    def _conclude_large(self, hop: Hop, outcome: exchange.Outcome) -> None:
        exchange.conclude(hop, outcome)
        _count_response(hop.fetch, memory.large_responses)
        self._report([hop.fetch])

    def _fail(self, withdrawn: list[Hop], error: Interrupted | OutOfResources) -> None:
        for hop in withdrawn:
            hop.fetch.error = type(error)(str(error), sent=hop.sent)
            hop.fetch.release()
        self._report([hop.fetch for hop in withdrawn])

    def _report(self, fetches: list[Fetch]) -> None:
        if fetches:
            self._call(self._done, fetches)

    def _call(self, callback: Callable[..., None], *arguments: object) -> None:
        try:
            callback(*arguments)
        except Exception:
            logger.exception("A transport's callback failed")


def _count_response(fetch: Fetch, budget: memory.Budget) -> None:
    if fetch.response is None:
        fetch.release()
    elif fetch.file is None and (size := len(fetch.response.content)) > memory.UNCOUNTED:
        fetch.counted = True
        budget.hold(fetch, size)
