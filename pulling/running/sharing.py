"""Keeps pulls that must hit their send times apart from work that would make a process miss them.

All of a process's threads share one GIL. So when a cluster has both kinds of work and several pull workers, the first
worker takes the *timed* providers, those with a rate and light handlers, and the others take the *bulk*: providers with
heavy handlers, or with a backlog and no rate. Each worker judges by what it has seen itself. Where they differ, both
serve the provider.
"""

import math
from collections.abc import Iterable

from pulling.running.channel import ProviderChannel
from pulling.running.costs import HEAVY, FeedCost
from scheduled_actions.engine import Shift

LATELY = 2.0


class WorkSharing:
    def __init__(self) -> None:
        self._heavy: dict[str, float] = {}  # By channel: when it last had a heavy handler.
        self._light: set[str] = set()
        self._backlogged: set[str] = set()
        self._timed_until = self._bulk_until = -math.inf
        self._timed_priority = math.inf

    def note_handlers(self, channel: ProviderChannel, costs: Iterable[FeedCost], now: float) -> None:
        heaviest = max(costs, key=lambda cost: cost.cpu_seconds)
        if heaviest.is_heavy:
            self._heavy[channel.name] = now
        elif now - self._heavy.get(channel.name, now) > LATELY:
            del self._heavy[channel.name]
        # The gap between light and heavy keeps two workers from each leaving a provider to the other.
        light = channel.limits.limiter.spacing and heaviest.cpu_seconds < HEAVY / 2 and channel.name not in self._heavy
        (self._light.add if light else self._light.discard)(channel.name)

    def note_claim(self, channel: ProviderChannel, *, filled_window: bool, now: float) -> None:
        """Note a claim that got pulls."""
        if filled_window and not channel.limits.limiter.spacing:
            self._backlogged.add(channel.name)
        if self._is_bulk(channel):
            self._bulk_until = now + LATELY

    def note_timed_pull(self, priority: int, now: float) -> None:
        """Note a pull that has a rate to keep, and a handler that is not heavy."""
        self._timed_priority = min(priority, self.timed_priority(now))
        self._timed_until = now + LATELY

    def keep_backlogs_of(self, names: Iterable[str]) -> None:
        """Forget the backlog of every channel but these, which still have ready pulls."""
        self._backlogged.intersection_update(names)

    def timed_priority(self, now: float) -> float:
        """Return the priority of the most urgent timed pull that this worker has lately sent, or else infinity."""
        return self._timed_priority if now < self._timed_until else math.inf

    def wants_a_peer(self, shift: Shift, now: float) -> bool:
        return now < min(self._timed_until, self._bulk_until) and shift.rank()[1] < 2

    def leaves_to_peer(self, channel: ProviderChannel, shift: Shift, now: float) -> bool:
        if self._is_bulk(channel) and now < self._timed_until:
            place, workers = shift.rank()
            return place == 0 and workers > 1
        return channel.name in self._light and now < self._bulk_until and shift.rank()[0] > 0

    def _is_bulk(self, channel: ProviderChannel) -> bool:
        return channel.name in self._heavy or channel.name in self._backlogged
