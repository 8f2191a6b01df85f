"""Which network addresses are public, and which of them a URL's host stands for."""

import socket
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.parse import urlsplit

from pulling.transport.urls import origin_of

_IPV6_UNICAST = ip_network("2000::/3")
_NAT64 = ip_network("64:ff9b::/96")
# Clouds serve their metadata here, and Python takes these for global.
_METADATA = ip_network("192.0.0.0/24"), ip_network("168.63.129.16/32")


@lru_cache(maxsize=4096)
def is_public(address: str) -> bool:
    """Say whether an IP address is on the internet: not loopback, private, link-local, multicast or reserved."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if ipv4 := ip.ipv4_mapped or ip.sixtofour or (ip in _NAT64 and IPv4Address(ip.packed[-4:])):
            return is_public(str(ipv4))
        return ip in _IPV6_UNICAST and ip.is_global
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _METADATA)


def is_private_url(url: str) -> bool:
    """Say whether a URL's host is, or resolves to, any address that is not public. An unknown name is not private.

    This waits for the look-up. A name may resolve differently later, so set `Fetch.public_only` as well.
    """
    return not all(map(is_public, addresses_of(url)))


def addresses_of(url: str, *, look_up: bool = True) -> list[str]:
    """Return the addresses of a URL's host: none for a name that is unknown, or that is not to be looked up."""
    host = urlsplit(origin_of(url)).hostname or ""
    try:
        found = socket.getaddrinfo(host, None, 0, socket.SOCK_STREAM, 0, 0 if look_up else socket.AI_NUMERICHOST)
    except socket.gaierror:
        # A proxy knows these names, even where the system's resolver does not.
        return ["127.0.0.1"] if f".{host}".rstrip(".").endswith(".localhost") else []
    return list(dict.fromkeys(str(address[0]) for *_, address in found))
