"""One of libcurl's easy handles, used for hop after hop."""

import os
from collections.abc import Mapping
from contextlib import suppress
from errno import ECONNREFUSED
from math import ceil
from socket import SHUT_RDWR, socket
from typing import Any

import pycurl

from pulling import errors
from pulling.clients.curl_sockets import Route, Sockets, borrowed
from pulling.clients.environment import client_certificate, trusted_authorities
from pulling.clients.held_socket import HeldSocket
from pulling.clients.sockets import is_open
from pulling.headers import Headers
from pulling.transport import addresses, resources
from pulling.transport.exchange import Outcome
from pulling.transport.hop import Hop, NoSlotYet
from pulling.transport.idle import make_room_for_connection
from pulling.transport.options import ConnectionOptions

_MALFORMED = errors.MalformedResponse, "the answer is not valid HTTP"
_CUT = errors.CutBody, "the body ended early"
_LOST = errors.ConnectionLost, "the connection closed without a whole answer"
_UNLOADABLE = errors.Unsendable, "the CA file or the client certificate cannot be loaded"
_HAS_HTTP2 = bool(pycurl.version_info()[4] & pycurl.VERSION_HTTP2)
_SOCKOPT_ERROR = 1
_E_TOO_LARGE = 100  # Of a header. pycurl has no name for it.

# libcurl's own messages may quote the URL, or what the server sent.
_CAUSES: dict[int, tuple[type[errors.PullError], str]] = {
    pycurl.E_COULDNT_RESOLVE_HOST: (errors.ConnectionFailed, "the host name could not be resolved"),
    pycurl.E_COULDNT_RESOLVE_PROXY: (errors.ConnectionFailed, "the proxy's name could not be resolved"),
    pycurl.E_SSL_CONNECT_ERROR: (errors.TLSFailed, "TLS failed: the handshake broke off"),
    pycurl.E_PEER_FAILED_VERIFICATION: (
        errors.TLSFailed,
        "TLS failed: the certificate is untrusted, or another host's",
    ),
    pycurl.E_SSL_CERTPROBLEM: _UNLOADABLE,
    pycurl.E_SSL_CACERT_BADFILE: _UNLOADABLE,
    pycurl.E_URL_MALFORMAT: (errors.Unsendable, "libcurl cannot use the URL"),
    pycurl.E_UNSUPPORTED_PROTOCOL: _MALFORMED,
    pycurl.E_FTP_WEIRD_SERVER_REPLY: _MALFORMED,
    _E_TOO_LARGE: _MALFORMED,
}
_NEED_DESCRIPTORS = {
    pycurl.E_COULDNT_CONNECT,
    pycurl.E_COULDNT_RESOLVE_HOST,
    pycurl.E_COULDNT_RESOLVE_PROXY,
    pycurl.E_FAILED_INIT,
    pycurl.E_SSL_CACERT_BADFILE,
    pycurl.E_SSL_CERTPROBLEM,
}


def _lacked_descriptors() -> bool:
    """Say whether descriptors are short, and if so free some for the next try."""
    if not resources.descriptors_are_short():
        return False
    with suppress(errors.OutOfResources):
        make_room_for_connection()
    return True


class Transfer:
    """Sets only the options that differ from the last hop's.

    A connected hop that has no slot yet is `waiting`. If it has its connection to itself, the socket is `held`. If it
    shares one, by HTTP/2, the transfer is aborted, which leaves the connection open, and is later started again.
    """

    hop: Hop

    def __init__(self, options: ConnectionOptions, sockets: Sockets) -> None:
        self.handle = handle = pycurl.Curl()
        self._options = options
        self._sockets = sockets
        self.waiting = False
        self.held: HeldSocket | None = None
        self.must_restart = False
        self._head: list[bytes] = []
        self._raised: Exception | None = None
        self._method = "GET"
        self._headers: Mapping[str, str] | None = None
        self._has_body = self._has_tls = False
        self._proxy: str | None = None
        self._route: Route = 0, "", 0
        self._allows_http2: bool | None = None
        self._own_connection = False
        self._public_only = self._met_public = False
        handle.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        handle.setopt(pycurl.NOSIGNAL, True)
        handle.setopt(pycurl.PATH_AS_IS, True)
        handle.setopt(pycurl.NOPROXY, "")  # The proxy is chosen for libcurl, which reads no_proxy differently.
        handle.setopt(pycurl.CONNECTTIMEOUT_MS, ceil(options.connect_timeout * 1000))
        handle.setopt(pycurl.MAXAGE_CONN, max(1, ceil(options.keep_alive)))
        handle.setopt(pycurl.FORBID_REUSE, options.keep_alive <= 0)
        handle.setopt(pycurl.SOCKOPTFUNCTION, self._note_socket)
        handle.setopt(pycurl.PREREQFUNCTION, self._before_writing)
        handle.setopt(pycurl.HEADERFUNCTION, self._head.append)
        handle.setopt(pycurl.WRITEFUNCTION, self._receive)

    def load(self, hop: Hop, proxy: str) -> None:
        handle = self.handle
        if not self._has_tls and (hop.origin[4] == "s" or proxy.startswith("https")):
            self._set_tls()
        self.hop = hop
        handle.setopt(pycurl.URL, hop.url)
        if proxy != self._proxy:
            self._proxy = proxy
            handle.setopt(pycurl.PROXY, proxy)
        if hop.public_only or self._public_only:
            self._set_public_only(hop.public_only and not proxy)
        if hop.method != self._method or hop.body is not None or self._has_body:
            self._set_method(hop.method, hop.body)
        if hop.headers is not self._headers and hop.headers != self._headers:
            self._set_headers(hop.headers)
        if hop.fetch.repeatable is not self._allows_http2:
            # HTTP/2 servers routinely turn requests away as they retire a connection. libcurl does not tell that from
            # a connection that died after the request was taken, so one that must not be sent twice would be lost.
            self._allows_http2 = hop.fetch.repeatable
            version = (
                pycurl.CURL_HTTP_VERSION_2TLS if _HAS_HTTP2 and self._allows_http2 else pycurl.CURL_HTTP_VERSION_1_1
            )
            handle.setopt(pycurl.HTTP_VERSION, version)

    def prepare_restart(self) -> None:
        self.waiting = self.must_restart = False
        self._sockets.users.pop(self, None)
        self.handle.setopt(pycurl.FRESH_CONNECT, self._own_connection)

    def resume_held(self, held: HeldSocket) -> bool:
        """Let the request out if it may now be written. Return False if the hop has failed instead."""
        try:
            self.hop.ready(held.is_open)
        except NoSlotYet:
            return True
        except Exception as error:
            self._raised = error
            return False
        self._end_wait(restore=True)
        return True

    def _end_wait(self, *, restore: bool) -> None:
        if self.held:
            self._sockets.held.discard(self._route)
            self.held.restore() if restore else self.held.close()
        self.held, self.waiting, self.must_restart = None, False, False

    def close(self) -> None:
        self._end_wait(restore=False)
        self.handle.close()

    def unload(self, code: int | None) -> tuple[Hop, Outcome]:
        """Return the hop and its outcome, given libcurl's result, or None if the deadline came first."""
        hop, raised, head = self.hop, self._raised, b"".join(self._head)
        del self.hop
        self._raised = None
        self._head.clear()
        self._sockets.users.pop(self, None)
        if self.waiting:
            self._end_wait(restore=False)
        if self._own_connection:
            self._own_connection = False
            self.handle.setopt(pycurl.FRESH_CONNECT, False)
        if hop.body:
            self.handle.setopt(pycurl.POSTFIELDS, b"")  # Or the idle handle would keep the body in memory.
        if (start := head.rfind(b"\nHTTP/")) >= 0:  # Interim responses came first.
            head = head[start + 1 :]
        status = self.handle.getinfo(pycurl.RESPONSE_CODE)
        whole_head = status >= 200 and (head[-3:] == b"\n\r\n" or b"\n\r\n" in head or b"\n\n" in head)
        if raised:
            if isinstance(raised, errors.TooLarge):
                raised.status, raised.headers = status, Headers(head)
            return hop, raised
        if code == pycurl.E_OK and whole_head:
            if head[:6] == b"HTTP/2":
                self._sockets.note_answer(self._route)
            return hop, (status, head)
        if code is None:
            if hop.written and not head:
                self._hang_up_if_silent(since=hop.began)
            return hop, hop.timed_out()
        if code == pycurl.E_OUT_OF_MEMORY and not head:
            return hop, MemoryError()
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return hop, errors.TimedOut(f"timed out connecting after {self._options.connect_timeout:.3g} s")
        number = self.handle.getinfo(pycurl.OS_ERRNO)
        # With no descriptor for it, a name look-up or the reading of a CA file fails as if the fault were theirs.
        if not hop.written and code in _NEED_DESCRIPTORS and number != ECONNREFUSED and _lacked_descriptors():
            return hop, errors.OutOfResources("no file descriptor can be spared")
        if code in _CAUSES or hop.written:
            kind, text = _CAUSES.get(code) or (_CUT if whole_head else _LOST)
            return hop, kind(text)
        if (refusal := self.handle.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
            return hop, errors.ConnectionFailed(f"the proxy answered {refusal}")
        reason = os.strerror(number) if number else f"libcurl error {code}"
        return hop, errors.ConnectionFailed(f"could not connect: {reason}")

    def _hang_up_if_silent(self, since: float) -> None:
        """libcurl keeps an HTTP/2 connection after a timeout. Were it dead, every later request would time out on it.

        The other requests on it can all be repeated, and libcurl sends them again on a new connection.
        """
        others = [other for other, route in self._sockets.users.items() if route == self._route]
        is_heard = self._sockets.answered_at.get(self._route, 0) > since or any(other._head for other in others)
        if not is_heard and (descriptor := self._sockets.find(self._route)) is not None:
            with suppress(OSError), borrowed(descriptor) as connection:
                connection.shutdown(SHUT_RDWR)

    def _set_tls(self) -> None:
        handle, authorities = self.handle, trusted_authorities(self._options)
        if authorities is None:
            for option in (pycurl.SSL_VERIFYPEER, pycurl.SSL_VERIFYHOST):
                handle.setopt(option, 0)
        else:
            # Setting one of the two would leave libcurl trusting its built-in other as well.
            is_folder = os.path.isdir(authorities)
            for file, folder in ((pycurl.CAINFO, pycurl.CAPATH), (pycurl.PROXY_CAINFO, pycurl.PROXY_CAPATH)):
                handle.setopt(folder if is_folder else file, authorities)
                handle.unsetopt(file if is_folder else folder)
        if certificate := client_certificate(self._options):
            handle.setopt(pycurl.SSLCERT, certificate[0])
            handle.setopt(pycurl.SSLKEY, certificate[1])
        self._has_tls = True

    def _set_public_only(self, public_only: bool) -> None:
        self._public_only, self._met_public = public_only, False
        if public_only:
            self.handle.setopt(pycurl.OPENSOCKETFUNCTION, self._open_if_public)
        else:
            self.handle.unsetopt(pycurl.OPENSOCKETFUNCTION)

    def _set_method(self, method: str, body: bytes | None) -> None:
        self._method, self._has_body = method, body is not None
        self.handle.setopt(pycurl.HTTPGET, True)
        if method == "HEAD":
            self.handle.setopt(pycurl.NOBODY, True)
        elif body is not None:
            self.handle.setopt(pycurl.POSTFIELDS, body)
        self.handle.setopt(pycurl.CUSTOMREQUEST, method)

    def _set_headers(self, headers: Mapping[str, str]) -> None:
        self._headers = headers
        # To libcurl, "Name;" is an empty header, and "Name:" takes away one that it would add.
        lines = [f"{name}: {value}" if value else f"{name};" for name, value in headers.items()]
        lines.append("Expect:")
        if "content-type" not in map(str.lower, headers):
            lines.append("Content-Type:")
        self.handle.setopt(pycurl.HTTPHEADER, [line.encode("latin-1") for line in lines])

    def _open_if_public(self, purpose: int, address: Any) -> socket | int:
        """libcurl comes here for each of a host's addresses, until it is connected to one."""
        if not addresses.is_public(address.addr[0]):
            if not self._met_public:
                self._raised = errors.PrivateAddress()
            return pycurl.SOCKET_BAD
        self._met_public, self._raised = True, None
        try:
            return socket(address.family, address.socktype, address.protocol)
        except OSError:
            return pycurl.SOCKET_BAD

    def _note_socket(self, descriptor: int, purpose: int) -> int:
        try:
            if resources.is_reserved(descriptor):
                make_room_for_connection()
        except errors.OutOfResources as error:
            self._raised = error
            return _SOCKOPT_ERROR
        self._sockets.add(descriptor)
        return pycurl.SOCKOPT_OK

    def _before_writing(self, address: str, local_address: str, port: int, local_port: int) -> int:
        """libcurl comes here again before it resends on a new connection, which `ready` may forbid."""
        self._route = local_port, address, port
        self.hop.peer = "" if self._proxy else address
        self._head.clear()  # Of a proxy's answer to CONNECT.
        self._raised = None  # Of an address that was given up for another.
        if self._route in self._sockets.held:
            # This request would leave together with the one that is held there, whether or not it had a slot then.
            self._own_connection = self.must_restart = True
            return pycurl.PREREQFUNC_ABORT
        try:
            try:
                self.hop.ready(self._is_open)
            except NoSlotYet:
                return self._wait_for_slot()
        except Exception as error:
            self._raised = error
            return pycurl.PREREQFUNC_ABORT
        self._sockets.users[self] = self._route
        return pycurl.PREREQFUNC_OK

    def _wait_for_slot(self) -> int:
        self.waiting = True
        self._sockets.users.pop(self, None)
        descriptor = None if self._route in self._sockets.users.values() else self._sockets.find(self._route)
        if descriptor is None:
            self.must_restart = True
            return pycurl.PREREQFUNC_ABORT
        make_room_for_connection()
        self.held = HeldSocket(descriptor)
        self._sockets.held.add(self._route)
        return pycurl.PREREQFUNC_OK

    def _is_open(self) -> bool:
        descriptor = self._sockets.find(self._route)
        return descriptor is None or is_open(descriptor)

    def _receive(self, chunk: bytes) -> int | None:
        try:
            self.hop.receive(chunk)
        except Exception as error:
            self._raised = error
            return 0
        return None
