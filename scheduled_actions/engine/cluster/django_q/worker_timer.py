"""Stands in for the shared value with which django-q2 times a worker's task."""

import time
from contextlib import AbstractContextManager, nullcontext
from multiprocessing.sharedctypes import RawArray

# django-q2's own meanings. A positive value is a task's timeout.
TIMED_OUT, IDLE, RECYCLED = 0, -1, -2


class WorkerTimer:
    """A deadline that only the worker writes, where django-q2's is a countdown under a lock."""

    def __init__(self) -> None:
        self._cell = RawArray("d", [IDLE, 0])  # The value, and when it was set.

    @property
    def value(self) -> float:
        seconds = self._cell[0]
        return TIMED_OUT if seconds > 0 and time.monotonic() > self._cell[1] + seconds else float(seconds)

    @value.setter
    def value(self, seconds: float) -> None:
        self._cell[1], self._cell[0] = time.monotonic(), seconds

    def get_lock(self) -> AbstractContextManager[None]:
        return nullcontext()
