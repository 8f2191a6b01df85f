"""Proxies and certificates, found as requests finds them, so that every client goes the same way and trusts alike."""

import os
from functools import lru_cache
from urllib.request import getproxies_environment

from requests.utils import DEFAULT_CA_BUNDLE_PATH, prepend_scheme_if_needed, select_proxy, should_bypass_proxies

from pulling.errors import Unsendable
from pulling.transport.options import ConnectionOptions, Path

_PROXY_VARIABLES = [
    name for kind in ("http", "https", "all", "no") for name in (f"{kind}_proxy", f"{kind}_proxy".upper())
]


def proxy_for(origin: str) -> str | None:
    """Return the URL of the proxy that the environment names for an origin."""
    return _proxy_for(origin, tuple(map(os.environ.get, _PROXY_VARIABLES)))


@lru_cache(maxsize=4096)
def _proxy_for(origin: str, _variables: tuple[str | None, ...]) -> str | None:
    # On macOS, requests asks the system's settings when the environment names no proxy, and that can crash a process
    # that was forked. So it is asked about `no_proxy` only once a proxy has been found.
    proxy = select_proxy(origin, getproxies_environment())
    if not proxy or should_bypass_proxies(origin, no_proxy=None):
        return None
    return proxy if "://" in proxy else prepend_scheme_if_needed(f"//{proxy}", "http")


def trusted_authorities(options: ConnectionOptions) -> str | None:
    """Return the CA file or folder to verify servers by, or None not to verify them."""
    if options.verify is False:
        return None
    if options.verify is True:
        path = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or DEFAULT_CA_BUNDLE_PATH
        return _existing(path, "CA")
    return _existing(options.verify, "CA")


def client_certificate(options: ConnectionOptions) -> tuple[str, str] | None:
    """Return the files of the client's certificate and of its key."""
    if options.cert is None:
        return None
    certificate, key = options.cert if isinstance(options.cert, tuple) else (options.cert, options.cert)
    return _existing(certificate, "certificate"), _existing(key, "key")


def _existing(path: Path, kind: str) -> str:
    if not os.path.exists(path):
        raise Unsendable(f"the {kind} file {path} does not exist")
    return os.fspath(path)
