"""Stands in for the network in a site's own tests."""

from pulling.testing.answers import Answer, SentRequest, UnexpectedRequest, in_turn
from pulling.testing.transport import respond

__all__ = ["Answer", "SentRequest", "UnexpectedRequest", "in_turn", "respond"]
