"""Counts the bytes of the bodies that this process holds, and makes large responses wait until there is room.

Each kind of body has a budget of its own, so that none can hold up another kind. Bodies up to `UNCOUNTED` are bounded
by the number of requests alone.
"""

from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from threading import Lock

from pulling.errors import OutOfResources
from pulling.transport.threads import spawn

UNCOUNTED = 16_384
SMALL = 262_144


class Budget:
    """The bytes that each owner holds, and their total. Thread-safe."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        self._sizes: dict[object, int] = {}
        self._lock = Lock()

    @property
    def is_spent(self) -> bool:
        return self.total >= self.limit

    def hold(self, owner: object, size: int) -> None:
        with self._lock:
            self.total += size - self._sizes.get(owner, 0)
            self._sizes[owner] = size

    def release(self, owner: object) -> None:
        if owner in self._sizes:
            with self._lock:
                self.total -= self._sizes.pop(owner, 0)


request_bodies = Budget(24_000_000)
arriving = Budget(24_000_000)  # Responses not yet handed over. What does not fit goes to a temporary file.
small_responses = Budget(16_000_000)
large_responses = Budget(40_000_000)  # The last one let in may go over this, by up to its `max_bytes`.

_lock = Lock()
_waiting: list[tuple[int, int, Callable[[], None]]] = []  # A heap, by priority and arrival.
_arrivals = count()
_loading = False


def memory_is_short() -> bool:
    """Say whether the bodies held fill a budget, so that more requests should not be taken on."""
    return large_responses.is_spent or small_responses.is_spent or arriving.is_spent or request_bodies.is_spent


def room_without_waiting() -> int:
    """Return the size of the largest response that may be handed over at once."""
    return UNCOUNTED if small_responses.total >= small_responses.limit else SMALL


def when_there_is_room(priority: int, load: Callable[[], None]) -> None:
    """Have `load` called, on another thread, when a large response may be put in memory. The lowest priority is first.

    They are loaded one at a time, because the size of a compressed body is known only afterwards.
    """
    with _lock:
        heappush(_waiting, (priority, next(_arrivals), load))
    _start_loading()


def release(owner: object) -> None:
    request_bodies.release(owner)
    small_responses.release(owner)
    large_responses.release(owner)
    if _waiting:
        _start_loading()


def _start_loading() -> None:
    global _loading
    with _lock:
        if _loading or large_responses.is_spent:
            return
        _loading = True
    try:
        spawn(_load_waiting)
    except OutOfResources:
        _load_waiting()


def _load_waiting() -> None:
    global _loading
    while True:
        with _lock:
            if not _waiting or large_responses.is_spent:
                _loading = False
                return
            _, _, load = heappop(_waiting)
        load()
