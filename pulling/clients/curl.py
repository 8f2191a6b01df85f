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

from pulling.clients.curl_sockets import Sockets
from pulling.clients.curl_transfer import Transfer
from pulling.clients.environment import proxy_for
from pulling.errors import OutOfResources
from pulling.transport.client import ConcurrentClient
from pulling.transport.concurrency import MOST_IN_FLIGHT
from pulling.transport.exchange import Outcome
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_EVENTS = {
    pycurl.POLL_IN: select.POLLIN,
    pycurl.POLL_OUT: select.POLLOUT,
    pycurl.POLL_INOUT: select.POLLIN | select.POLLOUT,
}
_MOST_ORIGINS = 8


class CurlClient(ConcurrentClient):
    """Uses libcurl, for a fraction of the CPU. It needs the `curl` extra."""

    can_resume = True

    def __init__(self, options: ConnectionOptions) -> None:
        super().__init__(options)
        self._wakeup = socket.socketpair()  # For `interrupt`.
        try:
            self._multi = pycurl.CurlMulti()
        except pycurl.error:  # It does not say why, but all that it needs is memory and descriptors of its own.
            for end in self._wakeup:
                end.close()
            raise OutOfResources("no file descriptor can be spared") from None
        self._multi.setopt(pycurl.M_SOCKETFUNCTION, self._watch)
        # libcurl's own select() cannot see descriptors past 1023.
        self._poller = select.poll()
        self._wakeup[1].setblocking(False)
        self._wakeup_descriptor = self._wakeup[0].fileno()
        self._poller.register(self._wakeup_descriptor, select.POLLIN)
        self._spare: list[Transfer] = []
        self._running: dict[pycurl.Curl, Transfer] = {}
        self._resumed: set[Hop] = set()
        self._sockets = Sockets()
        self._proxies: dict[str, str] = {}
        self._first_deadline = inf

    def start(self, hop: Hop) -> None:
        if self._spare:
            transfer = self._spare.pop()
        else:
            transfer = Transfer(self.options, self._sockets)
            self._multi.setopt(pycurl.M_MAXCONNECTS, len(self._running) + _MOST_ORIGINS)
        transfer.load(hop, self._proxy_for(hop.origin))
        self._multi.add_handle(transfer.handle)
        self._running[transfer.handle] = transfer
        if hop.deadline < self._first_deadline:
            self._first_deadline = hop.deadline

    def checks_address(self, hop: Hop) -> bool:
        return not self._proxy_for(hop.origin)

    def resume(self, hop: Hop) -> None:
        self._resumed.add(hop)

    def wait(self, timeout: float) -> list[tuple[Hop, Outcome]]:
        multi, ended = self._multi, []
        if self._resumed:
            ended, timeout = self._resume_transfers(), 0
        milliseconds = max(0.0, min(timeout, self._first_deadline - monotonic())) * 1000
        if 0 <= (timer := multi.timeout()) < milliseconds:
            milliseconds = timer
        for fileno, _ in self._poller.poll(milliseconds):
            if fileno == self._wakeup_descriptor:
                os.read(fileno, 4096)
            else:
                multi.socket_action(fileno, 0)
        if timer >= 0:
            multi.socket_action(pycurl.SOCKET_TIMEOUT, 0)
        _, succeeded, failed = multi.info_read()
        ended += [self._end(handle, pycurl.E_OK) for handle in succeeded]
        for handle, code, _ in failed:
            if not (transfer := self._running[handle]).must_restart:
                ended.append(self._end(handle, code))
                continue
            multi.remove_handle(handle)
            if not transfer.waiting:
                self._restart(transfer)
        if monotonic() >= self._first_deadline:
            ended += self._end_overdue()
        return ended

    def interrupt(self) -> None:
        with suppress(BlockingIOError):
            self._wakeup[1].send(b"\0")

    def close(self) -> None:
        for transfer in (*self._spare, *self._running.values()):
            transfer.close()
        self._multi.close()
        for end in self._wakeup:
            end.close()

    def _proxy_for(self, origin: str) -> str:
        if (proxy := self._proxies.get(origin)) is None:
            if len(self._proxies) > MOST_IN_FLIGHT:
                self._proxies.clear()
            proxy = self._proxies[origin] = proxy_for(origin) or ""
        return proxy

    def _watch(self, what: int, fileno: int, multi: object, data: object) -> None:
        if events := _EVENTS.get(what):
            self._poller.register(fileno, events)
        else:
            try:  # noqa: SIM105 (This runs for every request, and suppress() is slow.)
                self._poller.unregister(fileno)
            except KeyError:
                pass

    def _resume_transfers(self) -> list[tuple[Hop, Outcome]]:
        """Let the resumed hops write, and return those that fail instead."""
        hops, self._resumed, ended = self._resumed, set(), []
        for transfer in [each for each in self._running.values() if each.hop in hops]:
            self._first_deadline = min(self._first_deadline, transfer.hop.deadline)
            if (held := transfer.held) is None:
                self._restart(transfer)
            elif not transfer.resume_held(held):
                ended.append(self._end(transfer.handle, None))
            elif not transfer.waiting:
                self._multi.socket_action(held.descriptor, pycurl.CSELECT_OUT)  # Now, while the slot is open.
        return ended

    def _restart(self, transfer: Transfer) -> None:
        transfer.prepare_restart()
        self._multi.add_handle(transfer.handle)

    def _end(self, handle: pycurl.Curl, code: int | None) -> tuple[Hop, Outcome]:
        self._multi.remove_handle(handle)
        transfer = self._running.pop(handle)
        self._spare.append(transfer)
        return transfer.unload(code)

    def _end_overdue(self) -> list[tuple[Hop, Outcome]]:
        """Deadlines are kept here, because libcurl's own timeout would count the wait for a slot."""
        now = monotonic()
        deadlines = {handle: each.hop.deadline for handle, each in self._running.items() if not each.waiting}
        self._first_deadline = min((deadline for deadline in deadlines.values() if deadline > now), default=inf)
        return [self._end(handle, None) for handle, deadline in deadlines.items() if deadline <= now]
