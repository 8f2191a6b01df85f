"""Shares out what the whole process can afford, so that no provider's backlog leaves another with nothing."""

from collections import Counter
from collections.abc import Callable, Sequence

from pulling.running.attempt import PullAttempt
from pulling.running.channel import ProviderChannel
from pulling.running.window import SMALLEST, ClaimCount
from pulling.transport import memory_is_short

PAYLOAD_BYTES = 20_000_000  # For the stored requests of all claimed pulls. Each is in memory about three times over.
RESERVE = 16  # One part in so many is kept for urgent pulls, and one more for providers that have few claimed.


class Capacity:
    def __init__(self, most_pulls: Callable[[], int]) -> None:
        self.claimed = ClaimCount()
        self.channels: set[ProviderChannel] = set()  # Those that have pulls claimed.
        self._most_pulls = most_pulls

    @property
    def free_payload_bytes(self) -> int:
        """At least 1, so that a claim can always take its first pull."""
        return max(PAYLOAD_BYTES - self.claimed.payload_bytes, 1)

    def add(self, channel: ProviderChannel, attempts: Sequence[PullAttempt]) -> None:
        self._change(channel, attempts, 1)
        channel.claimed_by_queue.update([attempt.job.queue for attempt in attempts])

    def remove(self, channel: ProviderChannel, attempts: Sequence[PullAttempt]) -> None:
        self._change(channel, attempts, -1)
        channel.claimed_by_queue -= Counter([attempt.job.queue for attempt in attempts])
        for permit in [attempt.permit for attempt in attempts if attempt.permit]:
            permit.close()

    def room_for(self, channel: ProviderChannel, *, promised: int, overloaded: bool, for_others: bool = False) -> int:
        """Return how many more pulls a channel may claim, when others have been `promised` so many in the same claim.

        While the handlers are `overloaded`, or memory is short, each channel may hold only one of its most urgent.
        `for_others` says that they would be of accounts other than those that fill the channel.
        """
        most, priority = self._most_pulls(), channel.best_priority
        own = 0 if for_others and not overloaded else channel.claimed.as_urgent_as(priority)
        free = most - self.claimed.total - promised
        if self.claimed.as_urgent_as(priority) == self.claimed.total:  # It is no more urgent than what is claimed.
            free -= most // RESERVE
        if overloaded or memory_is_short() or self.claimed.payload_bytes >= PAYLOAD_BYTES:
            return max(min(free, 1 - own), 0)
        return max(free - most // RESERVE, min(free, SMALLEST - own), 0)

    def _change(self, channel: ProviderChannel, attempts: Sequence[PullAttempt], sign: int) -> None:
        self.claimed.change(attempts, sign)
        channel.claimed.change(attempts, sign)
        (self.channels.add if channel.claimed.total else self.channels.discard)(channel)
