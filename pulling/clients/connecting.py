"""Opens urllib3 connections, directly or through a proxy, within a deadline."""

import os
import re
import ssl
from concurrent.futures import Future, wait
from functools import lru_cache
from threading import Lock

from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, create_urllib3_context, parse_url
from urllib3.util.ssl_match_hostname import CertificateError

from pulling.clients.environment import client_certificate, proxy_for, trusted_authorities
from pulling.errors import ConnectionFailed, TimedOut, TLSFailed, Unsendable
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions
from pulling.transport.outgoing import basic_auth
from pulling.transport.threads import spawn

_context_lock = Lock()


def connect(hop: Hop, options: ConnectionOptions) -> tuple[HTTPConnection, dict[str, str] | None]:
    """Return a connection for the hop and, if it leads to a proxy that forwards requests, the headers for that."""
    server = parse_url(hop.origin)
    proxy = parse_url(proxy_url) if (proxy_url := proxy_for(hop.origin)) else None
    if proxy and proxy.scheme not in ("http", "https"):
        raise Unsendable("only CurlClient can use a SOCKS proxy")
    proxy_headers = {"Proxy-Authorization": basic_auth(proxy.auth)} if proxy and proxy.auth else {}
    timeout = min(options.connect_timeout, hop.time_left())
    connection: HTTPConnection
    if server.scheme == "https" and proxy:
        context = _context(options)
        connection = HTTPSConnection(
            *_address(proxy),
            timeout=timeout,
            ssl_context=context,
            proxy=proxy,
            proxy_config=ProxyConfig(context, False, None, None),
        )
        connection.set_tunnel(*_address(server), headers=proxy_headers, scheme=proxy.scheme or "http")
    elif (peer := proxy or server).scheme == "https":
        connection = HTTPSConnection(*_address(peer), timeout=timeout, ssl_context=_context(options))
    else:
        connection = HTTPConnection(*_address(peer), timeout=timeout)
    _open(connection, hop, timeout)
    return connection, proxy_headers if proxy and server.scheme == "http" else None


def _address(url: Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or (443 if url.scheme == "https" else 80)


def _open(connection: HTTPConnection, hop: Hop, timeout: float) -> None:
    """Connect on another thread, because no socket timeout bounds a name look-up, or the sum of all the steps."""
    attempt: Future[BaseException | None] = Future()

    def run() -> None:
        try:
            connection.connect()
        except Exception as error:
            connection.close()
            attempt.set_result(error.__cause__ or error)  # urllib3 wraps the socket's own error.
        else:
            attempt.set_result(None)

    left = hop.time_left()
    spawn(run)
    if not wait([attempt], left).done:
        attempt.add_done_callback(lambda _: connection.close())
        raise hop.timed_out()
    error = attempt.result()
    if isinstance(error, TimeoutError):
        raise TimedOut(f"timed out connecting after {timeout:.3g} s")
    if isinstance(error, CertificateError):
        raise TLSFailed("TLS failed: the certificate is for another host")
    if refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
        raise ConnectionFailed(f"the proxy answered {refusal[1]}")
    if error is not None:
        raise error


def _context(options: ConnectionOptions) -> ssl.SSLContext:
    authorities, certificate = trusted_authorities(options), client_certificate(options)
    versions = tuple(os.stat(path).st_mtime_ns for path in (authorities, *(certificate or ())) if path)
    with _context_lock:
        return _load_context(authorities, certificate, versions)


@lru_cache(maxsize=256)
def _load_context(authorities: str | None, certificate: tuple[str, str] | None, _versions: object) -> ssl.SSLContext:
    """Loading a CA bundle costs many handshakes' time, so connections share a context until a file is renewed."""
    context = create_urllib3_context(cert_reqs=ssl.CERT_REQUIRED if authorities else ssl.CERT_NONE)
    try:
        if authorities and os.path.isdir(authorities):
            context.load_verify_locations(capath=authorities)
        elif authorities:
            context.load_verify_locations(cafile=authorities)
        if certificate:
            context.load_cert_chain(*certificate, password="")  # With no password, OpenSSL would prompt for one.
    except OSError:
        raise Unsendable("the CA file or the client certificate cannot be loaded") from None
    return context
