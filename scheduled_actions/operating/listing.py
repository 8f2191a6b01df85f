"""Reads the top of a list, keys first: sorting or passing over whole rows costs several times as much."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet

BATCH = 2000


def first(rows: QuerySet[Any], count: int) -> list[Any]:
    return load(rows, list(rows.values_list("pk", flat=True)[:count]))


def load(rows: QuerySet[Any], ids: Sequence[int]) -> list[Any]:
    """Return the rows of these keys that still exist, in this order."""
    unfiltered = rows.order_by()
    unfiltered.query.clear_where()  # Or SQLite would go by a filter's index again, and not by the keys.
    found: dict[int, Any] = {}
    for start in range(0, len(ids), BATCH):
        found |= unfiltered.in_bulk(ids[start : start + BATCH])
    return [found[pk] for pk in ids if pk in found]
