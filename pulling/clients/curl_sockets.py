"""Which of a `CurlClient`'s transfers is on which socket. libcurl will not say in the middle of a transfer."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import Any

# What libcurl does tell of a connection: its local port, and the address and port of its peer.
Route = tuple[int, str, int]


class Sockets:
    def __init__(self) -> None:
        self.users: dict[Any, Route] = {}  # The transfers that have been written, and have not ended.
        self.held: set[Route] = set()  # The connections on which a request waits for its slot.
        self.answered_at: dict[Route, float] = {}  # When each HTTP/2 connection last gave a whole response.
        # Any of these descriptors may since have been closed, and used for another file.
        self._unexamined: set[int] = set()
        self._routes: dict[int, Route] = {}
        self._descriptors: dict[Route, int] = {}

    def add(self, descriptor: int) -> None:
        """Take note of a socket that libcurl is about to connect."""
        self._unexamined.add(descriptor)
        if route := self._routes.pop(descriptor, None):
            self._descriptors.pop(route, None)

    def note_answer(self, route: Route) -> None:
        self.answered_at.pop(route, None)
        self.answered_at[route] = monotonic()
        if len(self.answered_at) > len(self._routes) + len(self._unexamined):  # Forget connections that have closed.
            del self.answered_at[next(iter(self.answered_at))]

    def find(self, route: Route) -> int | None:
        """Return the descriptor of a connection, or None if it has been closed."""
        if (descriptor := self._descriptors.get(route)) is not None and _route_of(descriptor) == route:
            return descriptor
        for descriptor in list(self._unexamined):
            if found := _route_of(descriptor):
                self._unexamined.remove(descriptor)
                self._routes[descriptor], self._descriptors[found] = found, descriptor
                if found == route:
                    return descriptor
        return None


def _route_of(descriptor: int) -> Route | None:
    with suppress(OSError), borrowed(descriptor) as connection:
        if connection.family in (socket.AF_INET, socket.AF_INET6):
            address, port = connection.getpeername()[:2]
            return connection.getsockname()[1], address, port
    return None


@contextmanager
def borrowed(descriptor: int) -> Iterator[socket.socket]:
    """Give a socket object for a descriptor that is libcurl's to close."""
    connection = socket.socket(fileno=descriptor)
    try:
        yield connection
    finally:
        connection.detach()
