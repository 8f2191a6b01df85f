"""Turns requests into jobs."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from datetime import datetime
from typing import TYPE_CHECKING, Any

from logging_json.context import dump_context
from pulling import accounts, echoes, encryption, turns
from pulling.queues import ACCOUNT_LANE, LANE, SEPARATOR
from pulling.receipt import Receipt
from pulling.request import Request
from scheduled_actions.batches import joining
from scheduled_actions.engine import Job, bulk, clock, queue, storable

if TYPE_CHECKING:
    from pulling.feed import AccountOrInherited, Feed, Requests
    from pulling.running.handler_call import HandlerCall

MERGED_BY_DEFAULT = ("GET", "HEAD")

# All that is needed to queue a request at any time, as JSON: its job's `queue`, `key`, `priority` and `payload`,
# and its `expires`.
JobTemplate = dict[str, Any]

# Set while a feed's code handles a pull. It says on whose behalf further work is being asked for.
handler_call: "ContextVar[HandlerCall | None]" = ContextVar("handler_call", default=None)


def job_templates(feed: "type[Feed]", requests: "Requests", account: "AccountOrInherited" = ...) -> list[JobTemplate]:
    listed = [requests] if isinstance(requests, str | Request) else requests
    try:
        checked = (each if isinstance(each, Request) else Request(each) for each in listed)
        if account is not ... or accounts.acting_for.get():
            checked = (feed.with_account(request, account) for request in checked)
        if secrets := feed.secrets_at_hand():
            checked = (echoes.safe_to_store(feed, request, secrets) for request in checked)
        return [_template(feed, request) for request in checked]
    except TypeError:
        if hasattr(listed, "__iter__"):
            raise
        raise ValueError(f"requests must be URLs or Requests, not a {type(requests).__name__}.") from None


def _template(feed: "type[Feed]", request: Request) -> JobTemplate:
    if (account := request.account) is None:
        url = feed.absolute(request.url)
    else:
        url = feed.url_at_the_call(feed.with_account(request))
    if request.cost > 1 and feed.provider:
        feed.provider.check_cost(request.cost, account)
    key = None
    if request.dedupe_key is not None:
        key = _digest(feed, account, f"\0{request.dedupe_key}")
    elif feed.deduplicate or (feed.deduplicate is None and request.method in MERGED_BY_DEFAULT):
        key = identity(feed, request, url)
    return {
        "queue": feed.queue_for(url, account),
        "key": key,
        "priority": int(feed.priority if request.priority is None else request.priority),
        "payload": bulk.dumps(request.stored()),
        "expires": request.expires,
    }


def are_the_same(old: list[JobTemplate] | None, new: list[JobTemplate] | None) -> bool:
    """Say whether two lists hold the same requests. A sealed request is encrypted to another text each time."""
    if old == new:
        return True
    try:
        return bool(old and new and list(map(_unsealed, old)) == list(map(_unsealed, new)))
    except (encryption.Unreadable, KeyError, TypeError, ValueError):
        return False


def _unsealed(template: JobTemplate) -> JobTemplate:
    sealed = json.loads(template["payload"]).get("sealed")
    return template | {"payload": encryption.decrypt(sealed)} if sealed else template


def identity(feed: "type[Feed]", request: Request, url: str) -> int:
    return _digest(feed, request.account, request.identity(url))


def _digest(feed: "type[Feed]", account: str | None, text: str) -> int:
    owner = feed.dotted_path if account is None else f"{feed.dotted_path}{SEPARATOR}{account}"
    return storable.digest(f"{owner}\0{text}".encode())


def job_values(template: JobTemplate, due_at: float) -> bulk.Values:
    values = template.copy()
    expires = values.pop("expires")
    values["expires_at"] = expires and (
        datetime.fromisoformat(expires) if isinstance(expires, str) else clock.at(due_at + expires)
    )
    return values


def enqueue(feed: str, batch: Sequence[JobTemplate], *, delay: float = 0, **shared: Any) -> list[Receipt]:
    now = clock.time()
    rows = [job_values(template, now + delay) for template in batch]
    ids = add_jobs(rows, due_at=now + delay if delay else None, code=feed, **shared)
    return [Receipt(pk, now) for pk in ids]


def enqueue_as_members(feed: str, batch: Sequence[JobTemplate], *, delay: float = 0, **shared: Any) -> list[Receipt]:
    """Do as `enqueue` does for pulls that a site's code asks for, which join the batches that it is in."""
    if not joining.is_in_a_batch():
        return enqueue(feed, batch, delay=delay, **shared)
    return joining.join(
        lambda key: enqueue(feed, [each | {"batch": key} for each in batch], delay=delay, **shared), len(batch)
    )


def add_jobs(rows: Sequence[bulk.Values], *, due_at: float | None = None, **shared: Any) -> list[int]:
    """Append pulls, and return their ids. Those of accounts are held, and their turns go in the same statement."""
    if not (of_accounts := [row for row in rows if SEPARATOR in row["queue"]]):
        return queue.enqueue(LANE, rows, due_at=due_at, **shared)
    ready: bulk.Values = {"lane": LANE}
    held: bulk.Values = {"lane": ACCOUNT_LANE}
    priorities = {}
    if due_at is None:
        ready["state"], held["state"] = Job.State.READY.value, Job.State.HELD.value
        priorities = turns.best_priorities((row["queue"], row["priority"]) for row in of_accounts)
    common = {"context": dump_context(), "ref": None} | shared
    jobs = [common | row | (held if SEPARATOR in row["queue"] else ready) for row in rows]
    jobs += [dict.fromkeys(jobs[0]) | turns.row_for(*each) | ready for each in priorities.items()]
    return queue.enqueue(LANE, jobs, due_at=due_at)[: len(rows)]
