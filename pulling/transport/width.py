"""How many requests to have in flight."""

from collections.abc import Iterable
from math import inf
from time import monotonic

from pulling.transport.hop import Hop

MOST_IN_FLIGHT = 1024
_STALLED_AFTER = 0.025
_WINDOW = 0.25


class Width:
    """Enough requests at once to fill the time that the server takes, and no more: the rest only fight for the GIL.

    The server's time is taken to be that of the quickest recent hop, since a busy process slows down all the others.
    One request more is allowed for each `step` seconds of it.
    """

    def __init__(self, least: int, step: float) -> None:
        self.allowed = least
        self._least = least
        self._step = step
        self._quickest = self._quickest_before = inf
        self._window_ends = 0.0

    def note(self, hop: Hop) -> None:
        """Learn from a hop that has just been answered."""
        seconds = monotonic() - hop.began
        if seconds < self._quickest:
            self._quickest = seconds

    def adjust(self, running: Iterable[Hop]) -> None:
        now = monotonic()
        if now > self._window_ends and self._quickest < inf:
            self._quickest_before, self._quickest = self._quickest, inf
            self._window_ends = now + _WINDOW
        quickest = min(self._quickest, self._quickest_before)
        # Slow answers among quick ones, or before any other, must not hold up the queue.
        stalled = sum(now - hop.began > _STALLED_AFTER for hop in running)
        wanted = self._least + 4 * stalled + (0 if quickest == inf else int(quickest / self._step))
        self.allowed = min(wanted, MOST_IN_FLIGHT)
