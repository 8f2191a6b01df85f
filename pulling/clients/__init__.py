"""HTTP clients. Each is imported when first used, so that a site pays only for its own."""

from importlib import import_module
from typing import TYPE_CHECKING

from pulling.transport import ConnectionOptions
from pulling.transport.client import Client, ConcurrentClient
from pulling.transport.hop import Hop, NoSlotYet

if TYPE_CHECKING:
    from pulling.clients.curl import CurlClient
    from pulling.clients.requests import RequestsClient

__all__ = ["Client", "ConcurrentClient", "ConnectionOptions", "CurlClient", "Hop", "NoSlotYet", "RequestsClient"]

_MODULES = {"CurlClient": "pulling.clients.curl", "RequestsClient": "pulling.clients.requests"}


def __getattr__(name: str) -> type[Client]:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
