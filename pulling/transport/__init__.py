"""Gets requests to providers and answers back, on threads of its own and with no database."""

from pulling.transport import exchange
from pulling.transport.addresses import is_private_url
from pulling.transport.fetch import Fetch
from pulling.transport.hop import Hop
from pulling.transport.memory import memory_is_short
from pulling.transport.options import ConnectionOptions
from pulling.transport.resources import most_requests
from pulling.transport.slots import Slot
from pulling.transport.transport import Transport
from pulling.transport.urls import origin_of

__all__ = [
    "ConnectionOptions",
    "Fetch",
    "Hop",
    "Slot",
    "Transport",
    "exchange",
    "is_private_url",
    "memory_is_short",
    "most_requests",
    "origin_of",
]
