"""The send times that a rate limit has granted."""

from collections import deque
from collections.abc import Iterable
from heapq import heappop, heappush
from math import inf
from statistics import median_low

Slot = tuple[float, float]

# The end of a slot is left unused, because a thread may wait this long for the GIL between its check and its write.
_UNUSED_END = 0.005
_SOON = 1.0
_LONGEST_CONNECT_TIME = 2.0


class Slots:
    """A pool of slots, each good for one write. The caller holds the lock.

    Each slot also lets one request start, early enough to be connected when the slot opens. That request has no claim
    to it: whichever is connected first takes the slot, so a slow handshake wastes nothing while others are ready.
    """

    def __init__(self) -> None:
        self._unused: list[Slot] = []
        self._starts: list[Slot] = []
        self._connect_times = deque([0.0], maxlen=5)
        self.connect_time = 0.0
        self.missed: list[Slot] = []  # Those that are over, with nothing written in them.

    def __len__(self) -> int:
        return len(self._unused)

    def note_connect_time(self, seconds: float) -> None:
        """Learn how long a request needs from its start until it can write.

        The median passes over the odd new connection. Starting all requests early for its sake would tie up the kept
        ones, and so call for more new ones still.
        """
        self._connect_times.append(seconds)
        self.connect_time = min(median_low(self._connect_times) * 1.25, _LONGEST_CONNECT_TIME)

    def add(self, slots: Iterable[Slot]) -> None:
        for not_before, not_after in slots:
            slot = not_before, not_after - min(_UNUSED_END, (not_after - not_before) / 4)
            heappush(self._unused, slot)
            heappush(self._starts, slot)

    def clear(self) -> None:
        self.missed += self._unused
        self._unused.clear()
        self._starts.clear()

    def expire(self, now: float) -> None:
        while self._unused and self._unused[0][1] < now:
            self.missed.append(heappop(self._unused))
        while self._starts and self._starts[0][1] < now:
            heappop(self._starts)
        if not self._unused:
            self._starts.clear()

    def take(self, now: float) -> Slot | None:
        """Use up a slot that is open now."""
        self.expire(now)
        return heappop(self._unused) if self._unused and self._unused[0][0] <= now else None

    def put_back(self, slot: Slot) -> None:
        """Return a slot in which nothing was written."""
        heappush(self._unused, slot)

    def take_start(self, now: float, started: int, *, at_capacity: bool) -> bool:
        """Say whether one more request should start, when `started` have done so and are yet to write.

        `at_capacity`, when enough requests are in flight already, only a slot that would soon be missed starts one.
        """
        self.expire(now)
        if self._starts and self.next_start() <= now:
            if at_capacity and self._starts[0][1] - now > _SOON + self.connect_time:
                return False
            heappop(self._starts)
            return True
        # A request that failed to connect has left its slot behind.
        return not at_capacity and len(self._unused) - len(self._starts) > started

    def next_start(self) -> float:
        return self._starts[0][0] - max(0.0, self.connect_time - _UNUSED_END) if self._starts else inf

    def first(self) -> Slot:
        return self._unused[0] if self._unused else (inf, inf)
