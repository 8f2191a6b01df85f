"""The fast client, on libcurl's multi interface."""

import os
import select
import socket
from contextlib import suppress
from math import inf
from time import monotonic

try:
    import pycurl
except ImportError as error:
    raise ImportError('CurlClient needs pycurl: pip install "django-paceline[curl]"') from error

from pulling.clients.base import ConcurrentClient
from pulling.clients.curl_transfer import Transfer
from pulling.clients.environment import proxy_for
from pulling.transport.exchange import Outcome
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions
from pulling.transport.width import MOST_IN_FLIGHT

_EVENTS = {
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}
_MOST_ORIGINS = 8


class CurlClient(ConcurrentClient):
    """Uses libcurl, for a fraction of the CPU. It needs the `curl` extra."""

    def __init__(self, options: ConnectionOptions) -> None:
        super().__init__(options)
        self._multi = pycurl.CurlMulti()
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # libcurl's own select() cannot see descriptors past 1023.
        self._poller = select.poll()
        self._bell: tuple[socket.socket, socket.socket] | None = None
        self._spare: list[Transfer] = []
        self._running: dict[pycurl.Curl, Transfer] = {}
        self._sockets: set[int] = set()
        self._proxies: dict[str, str] = {}
        self._first_deadline = inf

    def start(self, hop: Hop) -> None:
        if (proxy := self._proxies.get(hop.origin)) is None:
            if len(self._proxies) > MOST_IN_FLIGHT:
                self._proxies.clear()
            proxy = self._proxies[hop.origin] = proxy_for(hop.origin) or ""
        if self._spare:
            transfer = self._spare.pop()
        else:
            transfer = Transfer(self.options, self._sockets)
            self._multi.setopt(pycurl.M_MAXCONNECTS, len(self._running) + _MOST_ORIGINS)
        transfer.load(hop, proxy)
        self._multi.add_handle(transfer.handle)
        self._running[transfer.handle] = transfer
        if hop.deadline < self._first_deadline:
            self._first_deadline = hop.deadline

    def wait(self, timeout: float) -> list[tuple[Hop, Outcome]]:
        multi = self._multi
        milliseconds = max(0.0, min(timeout, self._first_deadline - monotonic())) * 1000
        if 0 <= (timer := multi.timeout()) < milliseconds:
            milliseconds = timer
        for fileno, _ in self._poller.poll(milliseconds):
            if self._bell and fileno == self._bell[0].fileno():
                os.read(fileno, 4096)
            else:
                multi.socket_action(fileno, 0)
        if timer >= 0:
            multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = multi.info_read()
        ended = [self._end(handle, pycurl.E_OK) for handle in succeeded]
        ended += [self._end(handle, code) for handle, code, _ in failed]
        if monotonic() >= self._first_deadline:
            ended += self._end_overdue()
        return ended

    def interrupt(self) -> None:
        if self._bell is None:
            self._bell = socket.socketpair()
            self._bell[1].setblocking(False)
            self._poller.register(self._bell[0], select.POLLIN)
        with suppress(BlockingIOError):
            self._bell[1].send(b"\0")

    def close(self) -> None:
        for transfer in (*self._spare, *self._running.values()):
            transfer.handle.close()
        self._multi.close()
        for end in self._bell or ():
            end.close()

    def _watch(self, what: int, fileno: int, multi: object, data: object) -> None:
        if events := _EVENTS.get(what):
            self._poller.register(fileno, events)
        else:
            try:  # noqa: SIM105 (This runs for every request, and suppress() is slow.)
                self._poller.unregister(fileno)
            except KeyError:
                pass

    def _end(self, handle: pycurl.Curl, code: int | None) -> tuple[Hop, Outcome]:
        self._multi.remove_handle(handle)
        transfer = self._running.pop(handle)
        self._spare.append(transfer)
        return transfer.unload(code)

    def _end_overdue(self) -> list[tuple[Hop, Outcome]]:
        """Deadlines are kept here, because libcurl's own timeout would count the wait for a slot."""
        now = monotonic()
        ended = [self._end(handle, None) for handle, each in list(self._running.items()) if each.hop.deadline <= now]
        self._first_deadline = min((each.hop.deadline for each in self._running.values()), default=inf)
        return ended
