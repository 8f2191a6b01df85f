"""HTTP feeds through a priority queue, with shared rate limits, retries and de-duplication; and pollers."""

from pulling import paging
from pulling.accounts import Account
from pulling.credentials import Credentials
from pulling.errors import BadPage, BadResponse, BadStatus, PullError, Revoked, Throttled, Unauthorized
from pulling.feed import Feed
from pulling.polls.builder import Poll
from pulling.provider import Provider
from pulling.receipt import Receipt
from pulling.request import Priority, Request
from pulling.response import Response
from pulling.syncs.bookmarks import Since, Token
from pulling.syncs.sync import Sync
from scheduled_actions import Retry

__all__ = [
    "Account",
    "BadPage",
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
    "Revoked",
    "Since",
    "Sync",
    "Throttled",
    "Token",
    "Unauthorized",
    "paging",
]
