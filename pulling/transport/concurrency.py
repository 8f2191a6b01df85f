"""When a transport may put one more request in flight, which may take another connection and another thread."""

from collections.abc import Iterable
from time import monotonic, process_time

from pulling.transport.hop import Hop
from pulling.transport.resources import most_requests

MOST_IN_FLIGHT = 2048  # Twice a worker's window, which other accounts may pass while a slow one fills it.
AT_FIRST = 2

_ANSWERS_FOR_A_CONNECTION = 16  # Opening one costs about as much CPU as this many requests.
_SLOW_AFTER = 0.015
_MORE_FOR_A_SLOW_ONE = 4
_SAMPLE_EVERY = 0.02
_LEAST_IDLE_SHARE = 0.05


def allowed_in_flight(running: Iterable[Hop], answers: int, *, when_busy: int, when_idle: int) -> int:
    """Return how many requests may be in flight: a few, and four more for each that is waiting on a slow server.

    The few are between `when_busy` and `when_idle`, since more than the CPU can serve only compete for the GIL, and
    they come as `answers` pay for their connections. A busy process makes every request look slow, so a request's
    wait counts only for the share of the time that the process was idle.
    """
    idle = idle_time.share()
    few = min(max(when_busy, int(when_idle * idle)), AT_FIRST + answers // _ANSWERS_FOR_A_CONNECTION)
    began_before = monotonic() - _SLOW_AFTER / idle
    slow = sum(hop.began < began_before for hop in running)
    return min(few + _MORE_FOR_A_SLOW_ONE * slow, MOST_IN_FLIGHT, most_requests())


class IdleTime:
    """Measures the share of its time for which this process has lately used no CPU."""

    def __init__(self) -> None:
        self._share = 1.0
        self._sample = monotonic(), process_time()

    def share(self) -> float:
        now, (then, spent) = monotonic(), self._sample
        if now - then > _SAMPLE_EVERY:
            self._sample = sample = now, process_time()
            self._share = min(max(1 - (sample[1] - spent) / (now - then), _LEAST_IDLE_SHARE), 1)
        return self._share


idle_time = IdleTime()
