"""Keeps libcurl from writing on a connection, without blocking its thread or closing the connection.

libcurl writes a request as soon as it is connected. Pausing the transfer does not stop that, and aborting it closes an
HTTP/1.1 connection, so a slow handshake would miss slot after slot. But libcurl does wait for a socket that is full.
"""

import os
import socket
from contextlib import ExitStack, suppress

from pulling.clients import sockets


class HeldSocket:
    """Puts a full socket under libcurl's descriptor, and keeps the real one aside until `restore` or `close`."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        with ExitStack() as stack:
            self._real = os.dup(descriptor)
            stack.callback(os.close, self._real)
            full, never_read = socket.socketpair()
            stack.enter_context(never_read)
            with full:
                full.setblocking(False)
                full.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1024)
                for size in (4096, 1):
                    with suppress(BlockingIOError):
                        while True:
                            full.send(bytes(size))
                os.dup2(full.fileno(), descriptor, inheritable=False)
            self._cleanup = stack.pop_all()

    def is_open(self) -> bool:
        return sockets.is_open(self._real)

    def restore(self) -> None:
        """Give libcurl its connection back, to write what it has been waiting to."""
        os.dup2(self._real, self.descriptor, inheritable=False)
        self.close()

    def close(self) -> None:
        """Unless it was restored, close the connection. libcurl then finds it broken, and nothing is ever written."""
        self._cleanup.close()
