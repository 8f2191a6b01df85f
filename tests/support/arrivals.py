"""A server for tests of rate limits, where a request that is dated late would seem to break the limit."""

import socket
import struct
import sys
import time

from pulling.clients.conformance.servers import Server

SO_TIMESTAMPNS = 35  # Linux's number. Python has no name for it.
TIMESPEC = struct.Struct("ll")


class KernelTimedServer(Server):
    """Dates a request by when the kernel got it, however late this process wakes. It speaks plain HTTP only."""

    def __init__(self):
        super().__init__()
        if sys.platform == "linux":
            self._listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)

    def _wait_for_request(self, connection, stream):
        stamps = connection.recvmsg(1, socket.CMSG_SPACE(TIMESPEC.size), socket.MSG_PEEK)[1]
        if not stamps:  # The connection has closed, or the kernel has yet to turn stamping on.
            return time.monotonic()
        seconds, nanoseconds = TIMESPEC.unpack(stamps[0][2])
        return seconds + nanoseconds / 1e9 + (time.monotonic() - time.time())
