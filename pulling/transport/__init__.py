"""Gets requests to providers and answers back, on threads of its own and with no database."""

from pulling.transport.fetch import Fetch
from pulling.transport.line import Line
from pulling.transport.options import ConnectionOptions
from pulling.transport.urls import origin_of

__all__ = ["ConnectionOptions", "Fetch", "Line", "origin_of"]
