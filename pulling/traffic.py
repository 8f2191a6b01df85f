"""Counts requests over time, for charts.

A tally carries the requests of its commit as text, so counting them takes no statement. Pruning adds tallies to rows
of `Traffic` for each minute, and old minutes to rows for each hour.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import orjson
from django.db.models import F

from pulling.models import Tally, Traffic
from pulling.models.traffic import AMOUNTS, ANY_QUEUE, HOUR, MINUTE, OUTCOMES, SUMS
from pulling.queues import account_in, provider_in, turn_queue_of
from scheduled_actions.engine import bulk

KEPT_FOR = {MINUTE: HOUR + MINUTE, HOUR: 7 * 24 * HOUR + HOUR}
MOST_TALLIES = 500  # A chart reads so many that are yet to be added up, and shows the rest once they have been.
QUEUES_AT_ONCE = 500
_COST, _ANSWERED, _SECONDS, _SLOWEST = map(AMOUNTS.index, ("cost", "answered", "seconds", "slowest"))

Sent = tuple[str, str, int, float | None]  # A request's queue, outcome and cost, and its seconds if it was answered.


class Amounts(NamedTuple):
    """The columns of `Traffic` that count."""

    succeeded: int = 0
    failed: int = 0
    retried: int = 0
    throttled: int = 0
    cost: float = 0
    answered: int = 0
    seconds: float = 0
    slowest: float = 0

    @property
    def requests(self) -> int:
        return self.succeeded + self.failed + self.retried + self.throttled


class Entry(NamedTuple):
    queue: str
    feed: str
    start: int
    amounts: Amounts


def total(parts: Iterable[Sequence[float]]) -> Amounts:
    columns = list(zip(*parts, strict=True))
    return Amounts._make([*map(sum, columns[: len(SUMS)]), max(columns[-1])]) if columns else Amounts()


def as_text(requests: Iterable[Sent], now: float) -> str:
    """Return a tally's `requests`: its minute, and the `Amounts` of each queue."""
    queues: dict[str, list[float]] = {}
    for queue, outcome, cost, seconds in requests:
        if (amounts := queues.get(queue)) is None:
            amounts = queues[queue] = [0] * len(AMOUNTS)
        amounts[OUTCOMES.index(outcome)] += 1
        amounts[_COST] += float(cost)
        if seconds is not None:
            amounts[_ANSWERED] += 1
            amounts[_SECONDS] += seconds
            if seconds > amounts[_SLOWEST]:
                amounts[_SLOWEST] = seconds
    return orjson.dumps([int(now // MINUTE) * MINUTE, queues]).decode() if queues else ""


def read(queues: Collection[str], since: float, feeds: Collection[str] | None = None) -> list[Entry]:
    """Return what these queues have sent since then, for these feeds or for all."""
    own = {} if feeds is None else {"feed__in": feeds}
    stored = _stored(Traffic.objects.filter(queue__in=queues, start__gte=since, **own))
    waiting = Tally.objects.filter(**own).exclude(requests="").values_list("feed", "requests")[:MOST_TALLIES]
    return [*stored.values(), *(each for each in _carried(waiting) if each.queue in queues and each.start >= since)]


def add_tallies(ids: list[int]) -> None:
    _add(_carried(Tally.objects.filter(pk__in=ids).exclude(requests="").values_list("feed", "requests")), MINUTE)


def add_minutes(ids: list[int]) -> None:
    _add(_stored(Traffic.objects.filter(pk__in=ids)).values(), HOUR)


def _carried(tallies: Iterable[tuple[str, str]]) -> Iterator[Entry]:
    for feed, text in tallies:
        start, queues = orjson.loads(text)
        of_accounts: dict[str, list[Amounts]] = {}
        for queue, amounts in queues.items():
            yield Entry(queue, feed, start, Amounts(*amounts))
            if account_in(queue):
                of_accounts.setdefault(turn_queue_of(provider_in(queue)), []).append(amounts)
        for queue, parts in {**of_accounts, ANY_QUEUE: queues.values()}.items():
            yield Entry(queue, feed, start, total(parts))


def _stored(rows: Any) -> dict[int, Entry]:
    found = rows.values_list("pk", "queue", "feed", "start", *AMOUNTS)
    return {pk: Entry(queue, feed, start, Amounts(*amounts)) for pk, queue, feed, start, *amounts in found}


def _add(entries: Iterable[Entry], width: int) -> None:
    """Replace rows by larger ones. A row that another cluster has locked gets a second beside it, so neither waits."""
    parts: dict[tuple[str, str, int], list[Amounts]] = {}
    for queue, feed, start, amounts in entries:
        parts.setdefault((queue, feed, start // width * width), []).append(amounts)
    queues, feeds, starts = (sorted({key[index] for key in parts}) for index in range(3))
    for first in range(0, len(queues), QUEUES_AT_ONCE):
        near: Any = Traffic.objects.filter(queue__in=queues[first : first + QUEUES_AT_ONCE], start__in=starts)
        near = near.alias(plain_width=F("width") + 0)  # Or the index by age would be read, with every queue's rows.
        found = _stored(near.filter(plain_width=width, feed__in=feeds).locked(skip=True))
        replaced = {pk: each for pk, each in found.items() if each[:3] in parts}
        for each in replaced.values():
            parts[each[:3]].append(each.amounts)
        bulk.delete(Traffic.objects.filter(pk__in=replaced))
    rows = [{"queue": key[0], "feed": key[1], "start": key[2], **total(each)._asdict()} for key, each in parts.items()]
    bulk.insert(Traffic, rows, width=width)
