"""A queue between processes that survives `kill -9` of any of them.

A `multiprocessing.Queue` does not: a reader dies holding its lock, or a writer leaves half a message.
Here each message is an anonymous file, and its descriptor travels in one datagram.
"""

import os
import pickle
import socket
import tempfile
from contextlib import suppress
from typing import IO, Any


class ProcessQueue:
    def __init__(self) -> None:
        self._in, self._out = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        self._in.settimeout(None)
        self._out.settimeout(None)

    def put(self, message: Any) -> None:
        with _anonymous_file() as file:
            pickle.dump(message, file)
            file.seek(0)
            socket.send_fds(self._in, [b"."], [file.fileno()])

    def get(self) -> Any:
        _, (descriptor,), _, _ = socket.recv_fds(self._out, 1, 1)
        with open(descriptor, "rb") as file:
            return pickle.load(file)

    def clear(self) -> None:
        with suppress(BlockingIOError):
            while self._out.recv(1, socket.MSG_DONTWAIT):
                pass


def _anonymous_file() -> IO[bytes]:
    # A container's file system may be read-only.
    return open(os.memfd_create("paceline"), "w+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()
