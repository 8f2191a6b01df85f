"""Opens urllib3 connections, directly or through a proxy, within a deadline."""

import os
import re
import ssl
from contextlib import suppress
from functools import lru_cache, partial
from threading import Lock
from typing import NamedTuple

from urllib3.connection import HTTPConnection, HTTPSConnection, ProxyConfig
from urllib3.util import Url, create_urllib3_context, parse_url
from urllib3.util.ssl_match_hostname import CertificateError

from pulling.clients.environment import client_certificate, proxy_for, trusted_authorities
from pulling.errors import ConnectionFailed, PrivateAddress, TimedOut, TLSFailed, Unsendable
from pulling.transport import addresses
from pulling.transport.hop import Hop
from pulling.transport.idle import make_room_for_connection
from pulling.transport.options import ConnectionOptions
from pulling.transport.outgoing import basic_auth
from pulling.transport.resources import is_shortage
from pulling.transport.threads import call_within

_context_lock = Lock()


class Opened(NamedTuple):
    connection: HTTPConnection
    peer: str  # The server's IP address, unless a proxy is between.
    proxy_headers: dict[str, str] | None  # If it leads to a proxy that forwards requests.


def connect(hop: Hop, options: ConnectionOptions) -> Opened:
    server = parse_url(hop.origin)
    proxy = parse_url(proxy_url) if (proxy_url := proxy_for(hop.origin)) else None
    if proxy and proxy.scheme not in ("http", "https"):
        raise Unsendable("only CurlClient can use a SOCKS proxy")
    proxy_headers = {"Proxy-Authorization": basic_auth(proxy.auth)} if proxy and proxy.auth else {}
    timeout = min(options.connect_timeout, hop.time_left())
    # No socket timeout bounds a name look-up, or the sum of all the steps.
    opening = partial(_open_by_proxy, server, proxy, proxy_headers) if proxy else partial(_open_directly, server, hop)
    connection = call_within(hop.time_left(), partial(opening, options, timeout), if_late=HTTPConnection.close)
    if proxy:
        return Opened(connection, "", proxy_headers if server.scheme == "http" else None)
    try:
        return Opened(connection, connection.sock.getpeername()[0], None)
    except OSError:
        connection.close()
        raise


def _open_by_proxy(
    server: Url, proxy: Url, headers: dict[str, str], options: ConnectionOptions, timeout: float
) -> HTTPConnection:
    if server.scheme == "http":
        return _open(_connection(proxy, options, timeout))
    context = _context(options)
    config = ProxyConfig(context, False, None, None)
    tunnel = HTTPSConnection(*_address(proxy), timeout=timeout, ssl_context=context, proxy=proxy, proxy_config=config)
    tunnel.set_tunnel(*_address(server), headers=headers, scheme=proxy.scheme or "http")
    return _open(tunnel)


def _open_directly(server: Url, hop: Hop, options: ConnectionOptions, timeout: float) -> HTTPConnection:
    if not hop.public_only:
        return _open(_connection(server, options, timeout))
    # The addresses that were judged are the ones connected to: a second look-up might give others.
    make_room_for_connection()
    if not (found := addresses.addresses_of(hop.origin)):
        raise ConnectionFailed("the host name could not be resolved")
    if not (public := list(filter(addresses.is_public, found))):
        raise PrivateAddress
    for address in public[:-1]:
        with suppress(OSError, TimedOut):
            return _open(_connection(server, options, timeout, address))
    return _open(_connection(server, options, timeout, public[-1]))


def _connection(peer: Url, options: ConnectionOptions, timeout: float, address: str = "") -> HTTPConnection:
    host, port = _address(peer)
    if peer.scheme == "http":
        return HTTPConnection(address or host, port, timeout=timeout)
    return HTTPSConnection(address or host, port, timeout=timeout, ssl_context=_context(options), server_hostname=host)


def _address(url: Url) -> tuple[str, int]:
    return (url.host or "").strip("[]"), url.port or (443 if url.scheme == "https" else 80)


def _open(connection: HTTPConnection) -> HTTPConnection:
    try:
        make_room_for_connection()
        connection.connect()
    except Exception as raised:
        connection.close()
        error = raised.__cause__ or raised  # urllib3 wraps the socket's own error.
    else:
        return connection
    if isinstance(error, TimeoutError):
        raise TimedOut(f"timed out connecting after {connection.timeout:.3g} s")
    if isinstance(error, CertificateError):
        raise TLSFailed("TLS failed: the certificate is for another host")
    if refusal := re.match(r"Tunnel connection failed: (\d+)", str(error)):
        raise ConnectionFailed(f"the proxy answered {refusal[1]}")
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
    except OSError as error:
        if is_shortage(error):
            raise
        raise Unsendable("the CA file or the client certificate cannot be loaded") from None
    return context
