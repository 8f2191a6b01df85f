"""Runs a pull that may be what killed its last workers with no other beside it, so that no other takes the blame."""

from pulling.running.attempt import PullAttempt
from pulling.running.channel import ProviderChannel

POISON_AFTER_CRASHES = 2
ASK_EVERY = 10.0  # For such a pull that its provider's limits hold back. Each time, all other providers must wait.


class Isolation:
    """When such a pull's turn has come, the worker claims nothing until it holds nothing, and then only that pull."""

    def __init__(self) -> None:
        self._poisoned: dict[ProviderChannel, str] = {}  # Those that have one near the head of a queue, and its name.
        self._turn: ProviderChannel | None = None
        self._running = False

    def is_poisoned(self, channel: ProviderChannel) -> bool:
        return channel in self._poisoned

    def poisoned_queue(self, channel: ProviderChannel) -> str | None:
        return self._poisoned.get(channel)

    def limit_for(self, channel: ProviderChannel, claimed: int) -> int | None:
        """Return how many pulls a channel may claim while the worker holds `claimed`, or None for no limit of ours."""
        self._running = self._running and claimed > 0
        if not self._turn and channel in self._poisoned:
            self._turn = channel
        if self._turn or self._running:
            return int(channel is self._turn and not claimed)
        return None

    def end_turn(self, channel: ProviderChannel) -> None:
        """Let other channels claim, if it was this one that they waited for: something else now holds it back."""
        if channel is self._turn:
            self._turn = None

    def allows(self, channel: ProviderChannel, attempts: list[PullAttempt], is_alone: bool, *, exhausted: bool) -> bool:
        """Say whether what a channel has just claimed may be sent. If not, it must be handed back."""
        poison = [job.queue for attempt in attempts for job in attempt.jobs if job.crashes >= POISON_AFTER_CRASHES]
        if is_alone := is_alone or channel is self._turn:
            self._turn, self._running = None, bool(poison)
        if poison:
            self._poisoned[channel] = poison[0]
        elif attempts or exhausted:
            self._poisoned.pop(channel, None)
        return is_alone or not poison
