"""How many requests to have in flight."""

from collections.abc import Iterable
from time import monotonic, process_time

from pulling.transport.hop import Hop

MOST_IN_FLIGHT = 1024
_STALLED_AFTER = 0.025
_SAMPLE_EVERY = 0.02
_LEAST_LEISURE = 0.05
_REMEMBERED = 128  # Answers.
_FIRST = 2
_ANSWERS_A_CONNECTION = 16  # Opening one costs about as much as this many requests.


class Leisure:
    """The share of its time for which this process has lately had nothing to compute."""

    def __init__(self) -> None:
        self._share = 1.0
        self._sample = monotonic(), process_time()

    def share(self) -> float:
        now, (then, spent) = monotonic(), self._sample
        if now - then > _SAMPLE_EVERY:
            self._sample = sample = now, process_time()
            self._share = min(max(1 - (sample[1] - spent) / (now - then), _LEAST_LEISURE), 1)
        return self._share


leisure = Leisure()


class Width:
    """Enough requests at once to fill the time that the server takes, and no more: the rest only fight for the GIL.

    A busy process makes every hop look slow, so only the share of a hop's time that the process had to spare is put
    down to the server. One request is allowed for each `step` seconds of that.
    """

    def __init__(self, least: int, step: float) -> None:
        self.allowed = _FIRST
        self._least = least
        self._step = step
        self._typical = 0.0
        self._answers = 0

    def note(self, hop: Hop) -> None:
        """Learn from a hop that has just been answered."""
        self._answers += 1
        self._typical += (monotonic() - hop.began - self._typical) / min(self._answers, _REMEMBERED)

    def adjust(self, running: Iterable[Hop]) -> None:
        share = leisure.share()
        wanted = max(self._least, int(self._typical * share / self._step))
        earned = _FIRST + self._answers // _ANSWERS_A_CONNECTION
        # Slow answers among quick ones, or before any other, must not hold up the queue.
        overdue = monotonic() - _STALLED_AFTER / share
        stalled = sum(hop.began < overdue for hop in running)
        self.allowed = min(min(wanted, earned) + 4 * stalled, MOST_IN_FLIGHT)
