"""What each feed's handlers have lately cost in this process."""

from collections import defaultdict

from pulling.feed import Feed

QUICK = 0.0003  # A handler that takes less cannot have waited for the database or the network.
SLOW = 0.1
HEAVY = 0.005  # The seconds of CPU. Parsing a large body holds the GIL for so long that other threads miss their slots.
REMEMBERED = 32  # About so many calls make up an average.


class FeedCost:
    """Moving averages, for one call. Handler threads update them with no lock: a lost sample does no harm."""

    __slots__ = ("calls", "cpu_seconds", "seconds")

    def __init__(self) -> None:
        self.calls, self.seconds, self.cpu_seconds = 0, 0.0, 0.0

    def note(self, seconds: float, cpu_seconds: float, responses: int = 1) -> None:
        """A batch counts as a call for each of its responses, so that a few small ones do not outweigh it."""
        self.calls = calls = min(self.calls + responses, max(REMEMBERED, responses))
        self.seconds += (seconds - responses * self.seconds) / calls
        self.cpu_seconds += (cpu_seconds - responses * self.cpu_seconds) / calls

    @property
    def is_quick(self) -> bool:
        return self.calls > 0 and self.seconds < QUICK

    @property
    def may_be_slow(self) -> bool:
        return not self.calls or self.seconds > SLOW

    @property
    def is_heavy(self) -> bool:
        # A first call may have had to import code and to connect, so that alone must be far heavier to count.
        return self.cpu_seconds > HEAVY * (1 + 8 / max(self.calls, 1) ** 2)


FeedCosts = defaultdict[type[Feed], FeedCost]
