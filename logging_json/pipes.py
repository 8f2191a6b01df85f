"""Write whole lines to a pipe or socket that many processes share.

The kernel keeps only writes of up to PIPE_BUF bytes in one piece, and lets a short write land inside a long one,
so every line takes a POSIX lock on the pipe itself. The kernel frees that lock when its holder dies. A holder that
is suspended keeps it, so the others give up on it and take turns at the next range of bytes.
"""

import mmap
import os
import select
import struct
import sys
import time
from typing import IO, Any

if hasattr(os, "fork"):  # Elsewhere no pipe is shared.
    import fcntl

PATIENCE = 2.0  # Seconds for which one write may hold the lock while the pipe has room.
_RANGE = 1 << 32
_FLOCK = struct.Struct("hhqqi4x")  # Linux's struct flock: type, whence, start, length, pid.
_PAUSE = 0.001


def write_all(descriptor: int, data: bytes) -> None:
    while data:
        try:
            data = data[os.write(descriptor, data) :]
        except BlockingIOError:
            _has_room(descriptor, wait=None)


class SharedPipe:
    """One process's end of the pipe. Its threads must take turns before they call `write`."""

    def __init__(self, stream: IO[Any]) -> None:
        self._stream = stream
        self._writes = 0
        self._stuck: dict[int, bytes] = {}
        # Shared with forked children: set while a long line is half written, and still set if its writer died.
        self._unfinished = mmap.mmap(-1, 1)
        self._lockable = sys.platform == "linux"  # Other kernels do not lock pipes.

    def write(self, line: bytes) -> None:
        descriptor = self._stream.fileno()
        try:
            if self._lockable:
                self._lock(descriptor)
            began = time.monotonic()
            if self._unfinished[0]:
                line = b"\n" + line
            if len(line) > select.PIPE_BUF:
                self._unfinished[0] = 1
            write_all(descriptor, line)
            self._unfinished[0] = 0
        finally:
            if self._lockable:
                fcntl.lockf(descriptor, fcntl.LOCK_UN)
        if time.monotonic() - began > 5 * _PAUSE:
            time.sleep(_PAUSE)  # The reader is slow and the lock has no queue: let the others have a turn.

    def _lock(self, descriptor: int) -> None:
        # The length of the lock numbers the write, so that a waiter can tell a busy holder from a stuck one.
        self._writes = self._writes % (_RANGE - 1) + 1
        start, watched, stalled, now = 0, b"", 0.0, 0.0
        while True:
            try:
                fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, self._writes, start)
                return
            except (BlockingIOError, PermissionError):
                holder = _holder(descriptor, start)
            except OSError:
                self._lockable = False  # A sandboxed kernel. A line that may be torn is better than none.
                return
            if holder is None:
                continue
            if self._stuck.get(start) == holder:
                start += _RANGE
                continue
            before, now = now, time.monotonic()
            if holder != watched:
                watched, stalled = holder, 0.0
            # A full pipe excuses the holder, unless it is those who gave up on it that keep the pipe full.
            elif _has_room(descriptor, wait=0) or _holder(descriptor, start + _RANGE):
                stalled += min(now - before, 0.1)  # A longer gap means that this process was not running either.
            if stalled > PATIENCE:
                self._stuck[start] = holder
            time.sleep(_PAUSE / 2)


def _holder(descriptor: int, start: int) -> bytes | None:
    """Identify the write that holds this range, if one does."""
    lock = fcntl.fcntl(descriptor, fcntl.F_GETLK, _FLOCK.pack(fcntl.F_WRLCK, 0, start, _RANGE, 0))
    return None if _FLOCK.unpack(lock)[0] == fcntl.F_UNLCK else lock


def _has_room(descriptor: int, wait: int | None) -> bool:
    poll = select.poll()
    poll.register(descriptor, select.POLLOUT)
    return bool(poll.poll(wait))
