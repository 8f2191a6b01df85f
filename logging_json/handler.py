"""The handler that writes each line in one piece."""

import logging
import os
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from types import MethodType
from typing import IO, Any

from .forks import after_fork
from .formatters import JsonFormatter
from .masking import MASK
from .pipes import SharedPipe, write_all
from .records import mask_extras

_Write = Callable[[bytes], object]
_STAR = ord(MASK[0])


class _Turn:
    """This process's turn at writing. It is one for all handlers, as a process's lock on a pipe is."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.taken = False
        self.waiting: deque[tuple[_Write, bytes]] = deque()


_turn = _Turn()
after_fork(_turn.reset)


class LineHandler(logging.Handler):
    """Write lines, unbuffered, to a stream: by default, whatever `sys.stderr` is at the time."""

    def __init__(self, stream: IO[Any] | None = None) -> None:
        super().__init__()
        self.stream = stream
        self._open(stream or sys.stderr)  # Now, so that forked children share what a pipe's writers must share.

    def handle(self, record: logging.LogRecord) -> bool:
        # The base class would format under its lock, and take it in a way that a signal's exception can leak.
        if self.filters:
            if not (passed := self.filter(record)):
                return False
            record = passed if isinstance(passed, logging.LogRecord) else record
        self.emit(record)
        return True

    def emit(self, record: logging.LogRecord) -> None:
        try:
            if isinstance(self.formatter, JsonFormatter):
                line = self.formatter.render_record(record)
            else:
                line = f"{self.format(record)}\n".encode(errors="backslashreplace")
            self.write(line)
            if _STAR in line:
                mask_extras(record)
        except Exception:
            with suppress(Exception):
                self.handleError(record)

    def write(self, line: bytes) -> None:
        """Write a finished line."""
        turn = _turn
        with turn.lock:
            if self.stream is not self._opened and (self.stream or sys.stderr) is not self._opened:
                self._open(self.stream or sys.stderr)
            if turn.taken:  # A signal handler is logging in the middle of this thread's write.
                turn.waiting.append((self._write, line))
                return
            try:
                turn.taken = True
                self._write(line)
                while turn.waiting:
                    write, line = turn.waiting.popleft()
                    write(line)
            finally:
                turn.taken = False

    def _open(self, stream: IO[Any]) -> None:
        self._write: _Write
        try:
            mode = os.fstat(stream.fileno()).st_mode
        except (AttributeError, OSError, ValueError):
            self._write = MethodType(_write_text, stream)
        else:
            shared = hasattr(os, "fork") and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
            self._write = SharedPipe(stream).write if shared else MethodType(_write_file, stream)
        self._opened = stream


def _write_file(stream: IO[Any], line: bytes) -> None:
    # Asked each time: once the stream is closed, its number may belong to some other file.
    descriptor = stream.fileno()
    if (written := os.write(descriptor, line)) < len(line):
        write_all(descriptor, line[written:])


def _write_text(stream: IO[Any], line: bytes) -> None:
    stream.write(line.decode())
    stream.flush()
