"""The channels that will need attention, so that a worker's cost follows those, and not how many there are."""

import math
from heapq import heappop, heappush
from itertools import count

from pulling.running.channel import ProviderChannel


class ChannelHeap:
    """Holds each channel at most once. Those that are due come out by priority, and then by how long they have been."""

    def __init__(self) -> None:
        self._numbers = count()
        # Each channel's due time, and the number of its entry. Its older entries are dropped when they are reached.
        self._current: dict[ProviderChannel, tuple[float, int]] = {}
        self._later: list[tuple[float, int, ProviderChannel]] = []
        self._due: list[tuple[float, float, int, int, ProviderChannel]] = []

    def put(self, channel: ProviderChannel, due_at: float) -> None:
        self._current[channel] = due_at, (number := next(self._numbers))
        heappush(self._later, (due_at, number, channel))

    def bring_forward(self, channel: ProviderChannel, due_at: float) -> None:
        """Do as `put` does, unless the channel is due earlier already."""
        self.put(channel, min(due_at, self._current.get(channel, (math.inf,))[0]))

    def remove(self, channel: ProviderChannel) -> None:
        self._current.pop(channel, None)

    def first_due(self, now: float) -> ProviderChannel | None:
        """Return the most urgent of the channels that are due. It stays so until it is removed or put again."""
        while self._later and self._later[0][0] <= now:
            due_at, number, channel = heappop(self._later)
            if self._is_current(channel, number):
                # Pulls that wait for a slot are claimed already, and need none of the capacity that others wait for.
                priority = -math.inf if channel.slots_wanted else channel.best_priority
                heappush(self._due, (priority, due_at, channel.best_id, number, channel))
        while self._due and not self._is_current(self._due[0][-1], self._due[0][-2]):
            heappop(self._due)
        return self._due[0][-1] if self._due else None

    def next_due_at(self) -> float:
        """Return when the first of the channels that were not due at the last look will be."""
        while self._later and not self._is_current(self._later[0][2], self._later[0][1]):
            heappop(self._later)
        return self._later[0][0] if self._later else math.inf

    def _is_current(self, channel: ProviderChannel, number: int) -> bool:
        return channel in self._current and self._current[channel][1] == number
