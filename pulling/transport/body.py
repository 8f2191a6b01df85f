"""A response's body as it arrives: in memory while the budget lasts, and past that in a temporary file.

Reading on, rather than pausing, means that no server gives up on a slow reader, and that no response waits for memory
which only another half-read one could free. Nor would a pause bound HTTP/2, whose streams share one socket.
"""

import errno
import os
import tempfile
from io import BytesIO
from threading import Lock
from typing import IO

from pulling.errors import OutOfResources
from pulling.transport import memory

_BLOCK = 32_768
_MOST_BLOCKS = 2**31 // _BLOCK


class Spool:
    """One nameless file, in blocks, for all bodies: a file for each would double the descriptors that they need."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._file: IO[bytes] | None = None
        self._blocks = 0
        self._free: list[int] = []

    def store(self, data: bytes | memoryview) -> int:
        """Write one whole block, and return its number. Raise OSError if there is no space."""
        with self._lock:
            if self._file is None:
                self._file = tempfile.TemporaryFile(buffering=0, prefix="paceline-")  # noqa: SIM115
            if not self._free:
                self._free.append(self._blocks)
                self._blocks += 1
            block, descriptor = self._free.pop(), self._file.fileno()
        try:
            if block >= _MOST_BLOCKS or os.pwrite(descriptor, data, block * _BLOCK) < _BLOCK:
                raise OSError(errno.ENOSPC, "the spool is full")
        except OSError:
            self.free([block])
            raise
        return block

    def read(self, block: int) -> bytes:
        assert self._file is not None
        return os.pread(self._file.fileno(), _BLOCK, block * _BLOCK)

    def free(self, blocks: list[int]) -> None:
        with self._lock:
            self._free += blocks
            if self._file is not None and len(self._free) == self._blocks:
                self._file.close()
                self._file, self._blocks, self._free = None, 0, []


spool = Spool()


class Body(BytesIO):
    """The buffer holds the body, but for a start that may have been moved to the spool.

    A small one needs nothing more. Once `keep_in_budget` has been called, it `is_counted`, and must be discarded.
    """

    is_counted = False
    spooled = 0  # Bytes.
    _blocks: list[int]

    def keep_in_budget(self, *, repeatable: bool) -> None:
        """Count the buffer, after moving what can be moved to the spool if memory is short."""
        if not self.is_counted:
            self.is_counted, self._blocks = True, []
        if self.tell() >= _BLOCK and (self._blocks or memory.arriving.is_spent):
            self._move_to_spool(repeatable)
        memory.arriving.hold(self, self.tell())

    def with_spooled(self) -> bytes:
        whole = BytesIO()
        whole.writelines(map(spool.read, self._blocks))
        whole.write(self.getvalue())
        return whole.getvalue()

    def discard(self) -> None:
        self.close()
        memory.arriving.release(self)
        spool.free(self._blocks)
        self.is_counted, self._blocks = False, []

    def _move_to_spool(self, repeatable: bool) -> None:
        data, moved = memoryview(self.getvalue()), 0
        try:
            while len(data) - moved >= _BLOCK:
                self._blocks.append(spool.store(data[moved : moved + _BLOCK]))
                moved += _BLOCK
        except OSError:
            # With no disk, a body stays in memory if it cannot be asked for again, or if it is most of what is held:
            # it would then be no better off on another try.
            if repeatable and memory.arriving.total - len(data) >= memory.arriving.limit // 2:
                raise OutOfResources("there is neither memory nor temporary space for the body") from None
        if moved:
            self.spooled += moved
            super().__init__()  # Start a new buffer, so that the old one's memory is freed.
            self.write(data[moved:])
