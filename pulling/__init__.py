"""HTTP feeds through a priority queue, with shared rate limits, retries and de-duplication; and pollers."""

from pulling.credentials import Credentials
from pulling.errors import BadResponse, BadStatus, PullError, Throttled
from pulling.feed import Feed
from pulling.polls.builder import Poll
from pulling.provider import Provider
from pulling.receipt import Receipt
from pulling.request import Priority, Request
from pulling.response import Response
from scheduled_actions import Retry

__all__ = [
    "BadResponse",
    "BadStatus",
    "Credentials",
    "Feed",
    "Poll",
    "Priority",
    "Provider",
    "PullError",
    "Receipt",
    "Request",
    "Response",
    "Retry",
    "Throttled",
]
