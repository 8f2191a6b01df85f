"""The sentinel's log lines, which the main process writes for it.

A write blocks while nobody reads the log, and a sentinel that blocked would enforce no deadline.
"""

import logging
import os
import pickle
import select
import socket
from contextlib import suppress
from typing import Any

from logging_json import Logger

LONGEST_MESSAGE = 1000  # So that it fits in one datagram.


class SentinelLog:
    """Make it in the main process. Lines are dropped while that process has a few hundred still to write."""

    def __init__(self) -> None:
        self._main = os.getpid()
        self._in, self._out = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._in.setblocking(False)
        self._out.setblocking(False)

    def event(self, action: str, text: str, *values: Any, level: int = logging.INFO) -> None:
        if not self._send("scheduled_actions", action, level, text % values):
            _write("scheduled_actions", action, level, text % values)

    def divert(self, logger: logging.Logger) -> None:
        """Pass on what the sentinel writes to this logger too."""
        logger.addFilter(lambda record: not self._send(record.name, "", record.levelno, record.getMessage()))

    def write_pending(self, wait: float) -> None:
        """Call this in the main process."""
        select.select([self._out], [], [], wait)
        with suppress(BlockingIOError):
            while True:
                _write(*pickle.loads(self._out.recv(8 * LONGEST_MESSAGE)))

    def _send(self, logger: str, action: str, level: int, message: str) -> bool:
        """Return False if the caller must write the line itself: it is not the sentinel, or the main process died."""
        if os.getppid() != self._main:
            return False
        with suppress(OSError):
            self._in.send(pickle.dumps((logger, action, level, message[:LONGEST_MESSAGE])))
        return True


def _write(logger: str, action: str, level: int, message: str) -> None:
    if action:
        Logger(logger).event(action, "%s", message, level=level)
    else:
        logging.getLogger(logger).log(level, message)
