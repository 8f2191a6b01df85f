"""The requests of one line that are yet to be written."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from threading import Event, Lock
from time import monotonic
from typing import NoReturn

from pulling.errors import ConnectionFailed, Interrupted
from pulling.transport import exchange
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop, IsOpen
from pulling.transport.slots import Slot, Slots

_MOST_RECONNECTS = 2


class Withdrawn(Exception):
    """The request was taken back while it connected or waited."""


class Reconnect(Exception):
    """The server closed the connection while the request waited for a slot."""


@dataclass(slots=True)
class _Waiter:
    hop: Hop
    called: Event = field(default_factory=Event)
    slot: Slot | None = None


class Backlog:
    """A hop is queued, then started (connecting, or waiting at the gate for a slot), then written. Thread-safe.

    `nudge` is called, without the lock, when `tick` should run sooner than it last said.
    """

    def __init__(self, *, limited: bool, nudge: Callable[[], None]) -> None:
        self.queued: deque[Hop] = deque()
        self.closed = False
        self._slots = Slots()
        self._limited = limited
        self._nudge = nudge
        self._lock = Lock()
        self._started: dict[Hop, None] = {}
        self._waiters: deque[_Waiter] = deque()
        self._asked_for = 0

    def __bool__(self) -> bool:
        with self._lock:
            return bool(self.queued or self._started)

    @property
    def waiting(self) -> int:
        """How many hops are connected, and wait for a slot."""
        return len(self._waiters)

    def add(self, fetches: list[Fetch]) -> None:
        gate = self._wait_for_slot if self._limited else self._pass
        hops = [Hop(fetch, gate) for fetch in fetches]
        with self._lock:
            if self.closed:
                raise RuntimeError("the line is closed")
            self.queued.extend(hops)

    def grant(self, slots: list[Slot]) -> None:
        with self._lock:
            self._slots.add(slots)
            self._asked_for = max(0, self._asked_for - len(slots))

    def slots_wanted(self) -> int:
        with self._lock:
            return self._shortfall(monotonic())

    def take_missed(self) -> list[Slot]:
        with self._lock:
            missed, self._slots.missed = self._slots.missed, []
            return missed

    def notice(self) -> float:
        with self._lock:
            return self._slots.notice

    def start(self, *, crowded: bool = False) -> Hop | None:
        """Hand out the next hop, if it is time for one."""
        with self._lock:
            if not self.queued:
                return None
            if self._limited:
                if not self._slots.take_start(monotonic(), len(self._started), crowded=crowded):
                    return None
            elif crowded:
                return None
            hop = self.queued.popleft()
            self._started[hop] = None
            return hop

    def settle(self, hop: Hop, outcome: exchange.Outcome) -> bool:
        """Take the outcome of a hop, and say whether that is the end of its fetch."""
        with self._lock:
            self._started.pop(hop, None)
            if hop.withdrawn:
                return False
        following = hop if isinstance(outcome, Reconnect) else exchange.conclude(hop, outcome)
        if following is None:
            return True
        with self._lock:
            if self.closed:
                interrupt(following)
                return True
            self.queued.appendleft(following)
        self._nudge()
        return False

    def withdraw(self, *, closing: bool = False) -> list[Hop]:
        """Take back, in order, the hops whose fetch can safely start afresh; or all of them, if `closing`."""
        with self._lock:
            self.closed |= closing
            hops = [hop for hop in (*self._started, *self.queued) if closing or hop.fetch.repeatable or not hop.sent]
            for hop in hops:
                hop.withdrawn = True
                self._started.pop(hop, None)
            for waiter in self._waiters:
                if waiter.hop.withdrawn:
                    waiter.called.set()
            self._waiters = deque(waiter for waiter in self._waiters if not waiter.hop.withdrawn)
            self.queued = deque(hop for hop in self.queued if not hop.withdrawn)
            self._slots.clear()
            self._asked_for = 0
        return hops

    def tick(self) -> tuple[float, bool]:
        """Give open slots to waiting hops. Return when to tick again, and whether to ask for more slots."""
        with self._lock:
            now = monotonic()
            while self._waiters and (slot := self._slots.take(now)):
                waiter = self._waiters.popleft()
                waiter.slot = slot
                waiter.called.set()
            shortfall = self._shortfall(now)
            ask, self._asked_for = shortfall > self._asked_for, shortfall
            opens, closes = self._slots.first()
            again = opens if self._waiters else inf
            if self.queued:
                again = min(again, closes, self._slots.next_start() if self._limited else now)
            return again, ask

    def _shortfall(self, now: float) -> int:
        if not self._limited:
            return 0
        self._slots.expire(now)
        # A hop that is still connecting could not use a slot yet. Asking for it would keep the line from being given
        # new requests, and so from opening enough connections at once to reach the limit.
        return max(0, len(self.queued) + len(self._waiters) - len(self._slots))

    def _pass(self, hop: Hop, is_open: IsOpen | None) -> None:
        with self._lock:
            if hop.withdrawn:
                raise Withdrawn
            self._started.pop(hop, None)

    def _wait_for_slot(self, hop: Hop, is_open: IsOpen | None) -> None:
        arrived = monotonic()
        waiter = None
        while True:
            with self._lock:
                if hop.withdrawn:
                    raise Withdrawn
                if self.closed:
                    raise Interrupted("the worker stopped")
                now = monotonic()
                if waiter is None:
                    if not (hop.written or hop.extra):
                        self._slots.note_connect_time(arrived - hop.began)
                    slot = None if self._waiters else self._slots.take(now)
                else:
                    slot = waiter.slot
                if slot and now <= slot[1]:
                    self._started.pop(hop, None)
                    hop.deadline += now - arrived
                    return
                if slot:
                    self._slots.missed.append(slot)
                self._started[hop] = None
                enqueue = self._waiters.append if waiter is None else self._waiters.appendleft
                enqueue(waiter := _Waiter(hop))
                urgent = len(self._waiters) == 1 or self._shortfall(now) > self._asked_for
            if urgent:
                self._nudge()
            waiter.called.wait()
            if waiter.slot and is_open and not is_open():
                self._start_over(hop, waiter.slot, connect_time=arrived - hop.began)

    def _start_over(self, hop: Hop, slot: Slot, connect_time: float) -> NoReturn:
        with self._lock:
            self._slots.note_connect_time(connect_time)
            # Connecting for a slot that will be over by then would only lead to the same long wait.
            if not hop.withdrawn and monotonic() + connect_time < slot[1]:
                self._slots.put_back(slot)
            else:
                self._slots.missed.append(slot)
        if hop.reconnects == _MOST_RECONNECTS:
            raise ConnectionFailed("the server keeps closing the connection before the request's slot")
        hop.reconnects += 1
        hop.spent += connect_time
        raise Reconnect


def interrupt(hop: Hop) -> None:
    hop.fetch.error = Interrupted("the worker stopped", sent=hop.sent)
