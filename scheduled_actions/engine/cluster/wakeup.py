"""Wakes one process from any other, through a pipe that both inherited."""

import os
import select
from contextlib import suppress


class Wakeup:
    """One that is sent while the process is busy is not lost: its next `wait` returns at once."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        os.set_blocking(self._read, False)
        os.set_blocking(self._write, False)
        self._poll = select.poll()
        self._poll.register(self._read, select.POLLIN)

    def send(self) -> None:
        with suppress(BlockingIOError):  # A full pipe wakes its reader anyway.
            os.write(self._write, b".")

    def wait(self, seconds: float) -> None:
        if self._poll.poll(max(seconds, 0) * 1000):
            with suppress(BlockingIOError):
                os.read(self._read, 65536)
