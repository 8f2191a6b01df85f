"""Looks through a large table for rows that no index finds: newest first, a part at a time, for a moment only."""

import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from django.db.models import QuerySet

FEW = 25_000
# A part is so many rows, which gets past gaps between keys, and then so many more keys, which takes no query.
PART_ROWS, PART_KEYS = 5000, 20_000
SECONDS = 0.3


class Found(NamedTuple):
    ids: list[int]
    stopped_at: int | None = None  # If time ran out: the rows with lower keys were not looked at.


def are_few(rows: QuerySet[Any]) -> bool:
    return not rows.order_by().values("pk")[FEW : FEW + 1]


def scan(
    rows: QuerySet[Any], among: QuerySet[Any], keys: range, wanted: int, unwanted: Callable[[Sequence[int]], set[int]]
) -> Found:
    """Find so many of `rows` that have these keys, less those that `unwanted` picks. `among` is cut into the parts."""
    deadline, found, before = time.monotonic() + SECONDS, list[int](), keys.stop
    while True:
        end = next(iter(_newest(among, keys.start, before)[PART_ROWS - 1 : PART_ROWS]), keys.start)
        end = max(end - PART_KEYS, keys.start)
        ids = list(_newest(rows, end, before)[:wanted])
        found += sorted(set(ids) - unwanted(ids), reverse=True)
        before = ids[-1] if len(ids) == wanted else end
        if len(found) >= wanted or before <= keys.start:
            return Found(found[:wanted])
        if time.monotonic() > deadline:
            return Found(found, before if _newest(among, keys.start, before).exists() else None)


def _newest(rows: QuerySet[Any], start: int, stop: int) -> Any:
    return rows.filter(pk__gte=start, pk__lt=stop).order_by("-pk").values_list("pk", flat=True)
