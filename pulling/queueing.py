"""Turns requests into jobs."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pulling.feed import Feed, Requests
from pulling.receipt import Receipt
from pulling.request import Request
from scheduled_actions.engine import bulk, clock, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.storable import digest

LANE = "pulls"
MERGED_BY_DEFAULT = ("GET", "HEAD")

Ticket = dict[str, Any]  # A job's `queue`, `key`, `priority` and `payload`, and its request's `expires`. It is JSON.


def tickets(feed: type[Feed], requests: Requests) -> list[Ticket]:
    listed = [requests] if isinstance(requests, str | Request) else requests
    try:
        return [_ticket(feed, each if isinstance(each, Request) else Request(each)) for each in listed]
    except TypeError:
        if hasattr(listed, "__iter__"):
            raise
        raise ValueError(f"requests must be URLs or Requests, not a {type(requests).__name__}.") from None


def _ticket(feed: type[Feed], request: Request) -> Ticket:
    url = feed.absolute(request.url)
    key = None
    if request.dedupe_key is not None:
        key = digest(f"{feed.dotted_path}\0\0{request.dedupe_key}".encode())
    elif feed.deduplicate or (feed.deduplicate is None and request.method in MERGED_BY_DEFAULT):
        key = identity(feed, request, url)
    return {
        "queue": feed.queue_for(url),
        "key": key,
        "priority": int(feed.priority if request.priority is None else request.priority),
        "payload": bulk.dumps(request.stored()),
        "expires": request.expires,
    }


def identity(feed: type[Feed], request: Request, url: str) -> int:
    return digest(f"{feed.dotted_path}\0{request.identity(url)}".encode())


def job_values(ticket: Ticket, due_at: float) -> bulk.Values:
    values = ticket.copy()
    expires = values.pop("expires")
    values["expires_at"] = expires and (
        datetime.fromisoformat(expires) if isinstance(expires, str) else clock.at(due_at + expires)
    )
    return values


def enqueue(feed: str, batch: Sequence[Ticket], *, delay: float = 0, **shared: Any) -> list[Receipt]:
    now = clock.time()
    rows = [job_values(ticket, now + delay) for ticket in batch]
    timing: dict[str, Any] = {"due_at": now + delay if delay else None, "code": feed}
    if len(rows) <= bulk.ROWS_AT_ONCE:
        ids = queue.enqueue(LANE, rows, **timing | shared)
    else:
        with transaction():
            ids = queue.enqueue(LANE, rows, **timing | shared)
    return [Receipt(pk, now) for pk in ids]
