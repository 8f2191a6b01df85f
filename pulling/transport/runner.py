"""What the two ways of running a line's client have in common."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from threading import Lock
from typing import TYPE_CHECKING

from pulling.transport.backlog import Backlog
from pulling.transport.fetch import Fetch
from pulling.transport.options import ConnectionOptions
from pulling.transport.threads import spawn

if TYPE_CHECKING:
    from pulling.clients import Client

logger = logging.getLogger("pulling.transport")

TICK = 0.005
BATCH = 100


class Runner(ABC):
    """Works through a backlog, led by one thread that lives only while there is work, and `keep_alive` longer."""

    def __init__(
        self,
        client_class: type[Client],
        options: ConnectionOptions,
        limited: bool,
        done: Callable[[list[Fetch]], None],
        wake: Callable[[], None],
    ) -> None:
        self.backlog = Backlog(limited=limited, nudge=self.nudge)
        self._client_class = client_class
        self._options = options
        self._done = done
        self._wake = wake
        self._lock = Lock()
        self._alive = False
        self._nudged = False

    def nudge(self) -> None:
        """Have the leading thread look at the backlog now."""
        with self._lock:
            if self._alive:
                if not self._nudged:
                    self._nudged = True
                    self._interrupt()
                return
            if not self.backlog:
                return
            self._alive = self._nudged = True
        try:
            spawn(self._lead)
        except RuntimeError:
            self._alive = False
            raise

    def report(self, fetches: list[Fetch]) -> None:
        if fetches:
            self._call(self._done, fetches)

    def _call(self, callback: Callable[..., None], *arguments: object) -> None:
        try:
            callback(*arguments)
        except Exception:
            logger.exception("A line's callback failed")

    def _retire(self) -> bool:
        """Let the leading thread end, unless it was nudged since it last looked."""
        with self._lock:
            self._alive = self._nudged
            return not self._alive

    @abstractmethod
    def _lead(self) -> None:
        """Serve the backlog until `_retire` agrees, clearing `_nudged` before each look at it."""

    @abstractmethod
    def _interrupt(self) -> None:
        """End the leading thread's wait. The lock is held."""
