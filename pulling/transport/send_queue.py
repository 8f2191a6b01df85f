"""The requests of one transport that are yet to be written, and their turns at the rate limit's slots."""

from bisect import insort, insort_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf
from operator import attrgetter
from threading import Event, Lock
from time import monotonic
from typing import NoReturn

from pulling.errors import ConnectionFailed, Interrupted
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Gate, Hop, IsOpen, NoSlotYet, next_hop
from pulling.transport.slots import Slot, Slots

_MOST_RECONNECTS = 2
_LONGEST_SIGNED_WAIT = 2.0  # Providers refuse a signature whose time is off, some by as little as five seconds.
_PRIORITY = attrgetter("fetch.priority")


class Withdrawn(Exception):
    """The request was taken back while it connected or waited."""


class Reconnect(Exception):
    """While the request waited for a slot, the server closed the connection, or the signature grew old."""


@dataclass(slots=True)
class _Wait:
    """A connected hop's wait for a slot."""

    connect_time: float
    since: float = 0.0
    slot: Slot | None = None
    over: Event = field(default_factory=Event)


class SendQueue:
    """A hop is queued, then started (connecting, or connected and waiting for a slot), then written. Thread-safe.

    `notify` is called, without the lock, when `assign_slots` should run sooner than it last said. If `blocking`, a hop
    waits for its slot inside `ready()`. Otherwise that raises NoSlotYet, and the hop is later put in `resumable`.
    """

    def __init__(self, *, limited: bool, blocking: bool, notify: Callable[[], None]) -> None:
        self.queued: deque[Hop] = deque()  # In order of priority, and then of arrival.
        self.waiting: list[Hop] = []  # Those that are connected and have no slot, in the same order.
        self.resumable: deque[Hop] = deque()
        self.closed = False
        self.limited = limited
        self._blocking = blocking
        self._notify = notify
        self._lock = Lock()
        self._slots = Slots()
        self._started: dict[Hop, None] = {}
        self._waits: dict[Hop, _Wait] = {}
        self._asked_for = 0

    def add(self, fetches: list[Fetch]) -> None:
        gate: Gate = self._pass if not self.limited else self._wait_for_slot if self._blocking else self._take_slot
        with self._lock:
            if self.closed:
                raise RuntimeError("the transport is closed")
            queued = self.queued
            for fetch in fetches:
                if queued and fetch.priority < queued[-1].fetch.priority:
                    insort(queued, next_hop(fetch, gate), key=_PRIORITY)
                else:
                    queued.append(next_hop(fetch, gate))

    def put_back(self, hop: Hop) -> bool:
        """Queue a hop ahead of the others of its priority, and return True; or False if the queue is closed."""
        with self._lock:
            if not self.closed:
                insort_left(self.queued, hop, key=_PRIORITY)
            return not self.closed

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

    def connect_time(self) -> float:
        return self._slots.connect_time

    def start(self, *, at_capacity: bool = False) -> Hop | None:
        """Hand out the next hop, if it is time for one. `at_capacity`, only do so to save a slot from being missed."""
        with self._lock:
            if not self.queued:
                return None
            if self.limited:
                if not self._slots.take_start(monotonic(), len(self._started), at_capacity=at_capacity):
                    return None
            elif at_capacity:
                return None
            hop = self.queued.popleft()
            self._started[hop] = None
            return hop

    def end(self, hop: Hop) -> bool:
        """Forget a hop that its client is done with. Return False if it was withdrawn, and so is nobody's concern."""
        with self._lock:
            self._started.pop(hop, None)
            if self._waits and (wait := self._waits.pop(hop, None)):
                if wait.slot:
                    self._slots.put_back(wait.slot)
                elif hop in self.waiting:
                    self.waiting.remove(hop)
            return not hop.withdrawn

    def withdraw(self, *, closing: bool = False) -> list[Hop]:
        """Take back, in order, the hops whose fetch can safely start afresh; or all of them, if `closing`."""
        with self._lock:
            self.closed |= closing
            unwritten = sorted([*self._started, *self.queued], key=_PRIORITY)
            hops = [hop for hop in unwritten if closing or hop.fetch.repeatable or not hop.sent]
            for hop in hops:
                hop.withdrawn = True
                self._started.pop(hop, None)
                if (wait := self._waits.get(hop)) and wait.slot:
                    self._slots.missed.append(wait.slot)
                    wait.slot = None
            for hop in self.waiting:
                if hop.withdrawn:
                    self._end_wait(hop, None)
            self.waiting = [hop for hop in self.waiting if not hop.withdrawn]
            self.queued = deque(hop for hop in self.queued if not hop.withdrawn)
            self._slots.clear()
            self._asked_for = 0
        return hops

    def assign_slots(self) -> tuple[float, bool]:
        """Give open slots to waiting hops. Return when to do so again, and whether to ask for more slots."""
        with self._lock:
            now = monotonic()
            while self.waiting and (slot := self._slots.take(now)):
                self._end_wait(self.waiting.pop(0), slot)
            shortfall = self._shortfall(now)
            ask, self._asked_for = shortfall > self._asked_for, shortfall
            opens, closes = self._slots.first()
            again = opens if self.waiting else inf
            if self.queued:
                again = min(again, closes, self._slots.next_start() if self.limited else now)
            return again, ask

    def _end_wait(self, hop: Hop, slot: Slot | None) -> None:
        wait = self._waits[hop]
        wait.slot = slot
        hop.deadline += monotonic() - wait.since
        if self._blocking:
            wait.over.set()
        else:
            self.resumable.append(hop)

    def _shortfall(self, now: float) -> int:
        if not self.limited:
            return 0
        self._slots.expire(now)
        # A hop that is still connecting could not use a slot yet. If it asked for one, the worker would book slots for
        # it instead of claiming new requests, and too few connections would be opened at once to reach the limit.
        return max(0, len(self.queued) + len(self.waiting) - len(self._slots))

    def _pass(self, hop: Hop, is_open: IsOpen | None) -> None:
        with self._lock:
            if hop.withdrawn:
                raise Withdrawn
            self._started.pop(hop, None)

    def _wait_for_slot(self, hop: Hop, is_open: IsOpen | None) -> None:
        while True:
            try:
                return self._take_slot(hop, is_open)
            except NoSlotYet:
                self._waits[hop].over.wait()

    def _take_slot(self, hop: Hop, is_open: IsOpen | None) -> None:
        """Use up a slot that is open now, or put the hop among the waiting and raise NoSlotYet."""
        wait = self._waits.get(hop)
        if wait and wait.slot and (_signature_is_old(hop, wait) or (is_open and not is_open())):
            self._reconnect(hop, wait)
        with self._lock:
            if hop.withdrawn:
                raise Withdrawn
            if self.closed:
                raise Interrupted("the worker stopped")
            now = monotonic()
            if wait:
                slot, wait.slot = wait.slot, None
            else:
                if not (hop.written or hop.extra_connection):
                    self._slots.note_connect_time(now - hop.began)
                slot = None if self.waiting else self._slots.take(now)
            if slot and now <= slot[1]:
                self._started.pop(hop, None)
                self._waits.pop(hop, None)
                return
            if slot:
                self._slots.missed.append(slot)
            # One whose slot was over before it could write keeps its place.
            (insort_left if wait else insort)(self.waiting, hop, key=_PRIORITY)
            wait = self._waits[hop] = wait or _Wait(connect_time=now - hop.began)
            wait.since = now
            wait.over.clear()
            self._started[hop] = None
            urgent = len(self.waiting) == 1 or self._shortfall(now) > self._asked_for
        if urgent:
            self._notify()
        raise NoSlotYet

    def _reconnect(self, hop: Hop, wait: _Wait) -> NoReturn:
        with self._lock:
            self._slots.note_connect_time(wait.connect_time)
            slot, wait.slot = wait.slot, None
            # Connecting for a slot that will be over by then would only lead to the same long wait.
            if slot and monotonic() + wait.connect_time < slot[1]:
                self._slots.put_back(slot)
            elif slot:
                self._slots.missed.append(slot)
        if hop.reconnects == _MOST_RECONNECTS:
            raise ConnectionFailed("the server keeps closing the connection before the request's slot")
        hop.reconnects += 1
        hop.spent += wait.connect_time
        raise Reconnect


def _signature_is_old(hop: Hop, wait: _Wait) -> bool:
    may_start_again = hop.signed and hop.reconnects < _MOST_RECONNECTS
    return may_start_again and monotonic() - hop.began - wait.connect_time > _LONGEST_SIGNED_WAIT
