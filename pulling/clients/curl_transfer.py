"""One of libcurl's easy handles, used for hop after hop."""

import os
import socket
from collections.abc import Mapping
from contextlib import suppress
from math import ceil

import pycurl

from pulling import errors
from pulling.clients import sockets
from pulling.clients.environment import client_certificate, trusted_authorities
from pulling.transport.exchange import Outcome
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_MALFORMED = errors.MalformedResponse, "the answer is not valid HTTP"
_CUT = errors.CutBody, "the body ended early"
_LOST = errors.ConnectionLost, "the connection closed without a whole answer"
_UNLOADABLE = errors.Unsendable, "the CA file or the client certificate cannot be loaded"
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


class Transfer:
    """Sets only the options that differ from the last hop's. `opened` collects the sockets of all that share a pool."""

    hop: Hop

    def __init__(self, options: ConnectionOptions, opened: set[int]) -> None:
        self.handle = handle = pycurl.Curl()
        self._options = options
        self._opened = opened
        self._head: list[bytes] = []
        self._raised: Exception | None = None
        self._method = "GET"
        self._headers: Mapping[str, str] | None = None
        self._has_body = self._has_tls = False
        self._proxy: str | None = None
        self._port = 0
        handle.setopt(pycurl.PROTOCOLS, pycurl.PROTO_HTTP | pycurl.PROTO_HTTPS)
        handle.setopt(pycurl.HTTP_VERSION, pycurl.CURL_HTTP_VERSION_1_1)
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
        if hop.method != self._method or hop.body is not None or self._has_body:
            self._set_method(hop.method, hop.body)
        if hop.headers != self._headers:
            self._set_headers(hop.headers)

    def unload(self, code: int | None) -> tuple[Hop, Outcome]:
        """Return the hop and its outcome, given libcurl's result, or None if the deadline came first."""
        hop, raised, head = self.hop, self._raised, b"".join(self._head)
        del self.hop
        self._raised = None
        self._head.clear()
        if raised:
            return hop, raised
        if code is None:
            return hop, hop.timed_out()
        if head.find(b"\nHTTP/") >= 0:  # Interim responses came first.
            head = head[head.rfind(b"\nHTTP/") + 1 :]
        status = self.handle.getinfo(pycurl.RESPONSE_CODE)
        whole_head = status >= 200 and (b"\n\r\n" in head or b"\n\n" in head)
        if code == pycurl.E_OK and whole_head:
            return hop, (status, head)
        if code == pycurl.E_OPERATION_TIMEDOUT:
            return hop, errors.TimedOut(f"timed out connecting after {self._options.connect_timeout:.3g} s")
        if code in _CAUSES or hop.written:
            kind, text = _CAUSES.get(code) or (_CUT if whole_head else _LOST)
            return hop, kind(text)
        if (refusal := self.handle.getinfo(pycurl.HTTP_CONNECTCODE)) >= 300:
            return hop, errors.ConnectionFailed(f"the proxy answered {refusal}")
        number = self.handle.getinfo(pycurl.OS_ERRNO)
        reason = os.strerror(number) if number else f"libcurl error {code}"
        return hop, errors.ConnectionFailed(f"could not connect: {reason}")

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

    def _note_socket(self, fileno: int, purpose: int) -> int:
        self._opened.add(fileno)
        return pycurl.SOCKOPT_OK

    def _before_writing(self, address: str, local_address: str, port: int, local_port: int) -> int:
        """libcurl comes here again before it resends on a new connection, which `ready` may forbid."""
        self._port = local_port
        self._head.clear()  # Of a proxy's answer to CONNECT.
        try:
            self.hop.ready(self._is_open)
        except Exception as error:
            self._raised = error
            return pycurl.PREREQFUNC_ABORT
        return pycurl.PREREQFUNC_OK

    def _is_open(self) -> bool:
        """libcurl will not name its socket in the middle of a transfer, but it gave the local port."""
        for fileno in list(self._opened):
            with suppress(OSError):
                candidate = socket.socket(fileno=fileno)
                try:
                    if candidate.getsockname()[1:2] == (self._port,):
                        return sockets.is_open(fileno)
                finally:
                    candidate.detach()
        return True

    def _receive(self, chunk: bytes) -> int | None:
        try:
            self.hop.receive(chunk)
        except errors.TooLarge as error:
            self._raised = error
            return 0
        return None
