"""Keeps unused clients, with their connections, until `keep_alive` is over or their descriptors are needed.

One thread closes the expired clients of all transports.
"""

import logging
from collections import OrderedDict
from math import inf
from threading import Event, Lock
from time import monotonic

from pulling.errors import OutOfResources
from pulling.transport import resources
from pulling.transport.client import Client
from pulling.transport.threads import spawn

logger = logging.getLogger("pulling.transport")

_SHORTEST_SLEEP = 0.05  # Each look goes over all the clients.

_lock = Lock()
_kept: OrderedDict[int, tuple[float, "IdleClients"]] = OrderedDict()  # By the client's id, the longest idle first.
_next_look = inf  # When the closing thread next looks for expired clients. Infinite while there is no such thread.
_look_now = Event()


class IdleClients:
    """One transport's unused clients. Thread-safe."""

    def __init__(self, keep_alive: float) -> None:
        self.clients: dict[int, Client] = {}
        self._keep_alive = keep_alive
        self._closed = False

    def take(self) -> Client | None:
        """Return the client that has idled least, so that spare ones expire."""
        with _lock:
            if not self.clients:
                return None
            key, client = self.clients.popitem()
            del _kept[key]
            return client

    def keep(self, client: Client) -> None:
        global _next_look
        expires = monotonic() + self._keep_alive
        with _lock:
            if self._keep_alive > 0 and not self._closed and (_next_look < inf or _start_closing_thread()):
                self.clients[id(client)] = client
                _kept[id(client)] = expires, self
                if expires < _next_look:
                    _next_look = expires
                    _look_now.set()
                return
        close_client(client)

    def close(self) -> None:
        """Close these clients, and any that are handed in later."""
        self._closed = True
        while (client := self.take()) is not None:
            close_client(client)
        if not _kept:
            _look_now.set()


def make_room_for_connection() -> None:
    """Close the longest idle clients of any transport until a descriptor can be spared, or raise OutOfResources."""
    while resources.descriptors_are_short():
        with _lock:
            if not _kept:
                raise OutOfResources("no file descriptor can be spared")
            client = _remove(next(iter(_kept)))
        close_client(client)


def close_client(client: Client) -> None:
    try:
        client.close()
    except Exception:
        logger.exception("A client could not be closed")


def _remove(key: int) -> Client:
    _, owner = _kept.pop(key)
    return owner.clients.pop(key)


def _start_closing_thread() -> bool:
    try:
        spawn(_close_expired)
    except OutOfResources:
        return False
    return True


def _close_expired() -> None:
    global _next_look
    while True:
        with _lock:
            _look_now.clear()
            now = monotonic()
            expired = [_remove(key) for key, (expires, _) in list(_kept.items()) if expires <= now]
            look_at = _next_look = min((expires for expires, _ in _kept.values()), default=inf)
        while expired:
            close_client(expired.pop())
        if look_at == inf:
            return
        _look_now.wait(max(look_at - monotonic(), _SHORTEST_SLEEP))
