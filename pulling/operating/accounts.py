"""Accounts as people read them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from django.db.models import Count, Q, QuerySet

from logging_json.masking import mask_url
from pulling import base_urls
from pulling.models import AccountState, QueuedPull
from pulling.operating import failures
from pulling.operating.providers import Usage
from pulling.provider import providers
from pulling.queues import ACCOUNT_LANE, LANE, turn_queue_of
from scheduled_actions.engine import Job, clock

STATUSES = ("open", "paused", "down", "disabled", "revoked")
MOST_TURNS = 500
LONG_HOLD = 2 * 3600  # Seconds. Among many accounts, some are always at an hourly limit.


def conditions() -> dict[str, Q]:
    """Return the condition for each status. An account meets exactly one."""
    paused, down = Q(paused_until__gt=clock.now()), AccountState.is_down()
    return {
        "open": Q(enabled=True) & ~paused & ~down,
        "paused": Q(enabled=True) & paused,
        "down": Q(enabled=True) & ~paused & down,
        "disabled": Q(enabled=False, revoked_at__isnull=True),
        "revoked": Q(enabled=False, revoked_at__isnull=False),
    }


def status_of(row: AccountState) -> str:
    if row.status == "open":
        return "down" if row.down else "open"
    return "revoked" if not row.enabled and row.revoked_at else row.status


def state_of(row: Any) -> str:
    """Return a prepared account's status or, if that is open, whether it is failing or at its limit."""
    return status if (status := status_of(row)) != "open" else str(row.usage.state)


def with_status(rows: QuerySet[Any], status: str) -> QuerySet[Any]:
    return rows.filter(conditions()[status])


def of_provider(rows: QuerySet[Any], path: str) -> QuerySet[Any]:
    return rows.filter(provider__in=providers.names(path))


def count_by_status(rows: QuerySet[Any]) -> Counter[tuple[str, str]]:
    """Count accounts by their provider's present name and their status."""
    counts: Counter[tuple[str, str]] = Counter()
    sums = {status: Count("pk", filter=condition) for status, condition in conditions().items()}
    for row in rows.values("provider").annotate(**sums):
        counts.update({(providers.present_name(row["provider"]), status): row[status] for status in STATUSES})
    return counts


def prepare(rows: Sequence[Any]) -> None:
    """Give each account its `usage`, and the numbers of its pulls that are `waiting` and `in_flight`."""
    failures.note_on_accounts(rows)
    pulls = QueuedPull.objects.filter(state__in=QueuedPull.State.values, queue__in=[q for r in rows for q in r.queues])
    waiting: Counter[str] = Counter()
    in_flight: Counter[str] = Counter()
    for name, state, count in pulls.values_list("queue", "state").annotate(Count("pk")):
        (in_flight if state == QueuedPull.State.RUNNING else waiting)[name] += count
    for row in rows:
        row.usage = Usage(row, row.failure)
        row.waiting, row.in_flight = (sum(counts[name] for name in row.queues) for counts in (waiting, in_flight))


def out_of_quota(provider: str) -> list[tuple[AccountState, int, str]]:
    """Return the accounts whose own limits hold pulls for a long time yet, each with the count and the cause.

    The turn of such an account waits for its time, so only those that wait longest are looked at.
    """
    turns = Job.objects.filter(state=Job.State.WAITING, lane=LANE, queue=turn_queue_of(provider))
    late = turns.filter(wake_at__gt=clock.at(clock.time() + LONG_HOLD)).order_by("-wake_at")
    rows = AccountState.objects.of(provider, list(late.values_list("payload", flat=True)[:MOST_TURNS]))
    causes = {row: Usage(row).shortfall(lasting=LONG_HOLD) for row in with_status(rows.defer("credentials"), "open")}
    spent = [name for row, cause in causes.items() if cause for name in row.queues]
    held = Job.objects.filter(state=Job.State.HELD, lane=ACCOUNT_LANE, queue__in=spent)
    counts = Counter(dict(held.values_list("queue").annotate(Count("pk"))))
    found = [(row, sum(counts[name] for name in row.queues), str(cause)) for row, cause in causes.items()]
    return sorted((each for each in found if each[1]), key=lambda each: (-each[1], each[0].key))


def shown_base_url(row: AccountState) -> str:
    return row.base_url and mask_url(base_urls.secrets_in(row.base_url).masked(row.base_url))
