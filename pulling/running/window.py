"""How many pulls a worker holds at once: enough to keep busy, and no more than it can soon handle."""

from collections import Counter
from collections.abc import Sequence

from pulling.running.attempt import PullAttempt, Result
from scheduled_actions.conf import conf
from scheduled_actions.engine import lanes

SMALLEST, FIRST, LARGEST = 4, 8, 1024
LARGEST_BEFORE_AN_ANSWER = 64
# What a full window's responses may add up to, going by their recent sizes. What does not fit in memory goes to disk.
BODY_BYTES = 150_000_000


class Window:
    """The most pulls of one provider that a worker may have claimed. It doubles while it is full, up to a limit."""

    def __init__(self) -> None:
        self.size = FIRST
        self._limit: int | None = None
        self._grown_at: float | None = None

    @property
    def can_grow(self) -> bool:
        return self.size < (self._limit or LARGEST_BEFORE_AN_ANSWER)

    def note_full(self, now: float) -> None:
        # Before any answer, only a provider that proves slow is a reason to hold more.
        interval = 2 * lanes.LOOKAHEAD if self._limit is None else lanes.LOOKAHEAD / 4
        if self._grown_at is None:
            self._grown_at = now
        elif now - self._grown_at > interval:
            self.size, self._grown_at = min(2 * self.size, self._limit or LARGEST_BEFORE_AN_ANSWER), now

    def note_answers(self, results: Sequence[Result], handler_seconds: float) -> None:
        """Allow as many as the handlers can get through while a request is under way, and in a short time more."""
        latency = sum(result.elapsed or 0 for result in results) / len(results)
        body = sum(result.size or 0 for result in results) / len(results)
        handled_a_second = conf().HANDLER_THREADS / max(handler_seconds, 1e-6)
        limit = min(handled_a_second * (latency + lanes.LOOKAHEAD), BODY_BYTES / (body + 1), LARGEST)
        self._limit = max(int(limit), SMALLEST, min(conf().HANDLER_THREADS, int(BODY_BYTES / (body + 1))))
        self.size = min(self.size, self._limit)


class ClaimCount:
    """Counts the pulls that have been claimed, and not yet recorded or handed back."""

    def __init__(self) -> None:
        self.total = self.payload_bytes = 0
        self._by_priority: Counter[int] = Counter()

    def change(self, attempts: Sequence[PullAttempt], sign: int) -> None:
        self.total += sign * len(attempts)
        self.payload_bytes += sign * sum([len(attempt.job.payload) for attempt in attempts])
        priorities = Counter([attempt.job.priority for attempt in attempts])
        self._by_priority = self._by_priority + priorities if sign > 0 else self._by_priority - priorities

    def as_urgent_as(self, priority: int) -> int:
        return sum(count for each, count in self._by_priority.items() if each <= priority)
