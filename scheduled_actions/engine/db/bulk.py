"""Writes many rows in few statements. Rows are dicts of field values; no model signal is sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import Model, QuerySet

from scheduled_actions.engine.db.backends import backend
from scheduled_actions.engine.db.rows import NewRows, Values, batches, dumps

__all__ = ["Insertion", "Values", "batches", "delete", "delete_by_id", "dumps", "insert", "update"]


class Insertion(NewRows):
    """An insert that can be made later: by `run`, or by `queue.finish_all`."""

    def run(self) -> list[int]:
        return backend().insert(self)


def insert(model: type[Model], rows: Sequence[Values], **shared: Any) -> list[int]:
    """Insert rows that have the same keys, all or none, and return their ids in order."""
    return Insertion(model, rows, shared).run()


def update(model: type[Model], rows: Iterable[Values]) -> None:
    """Update rows by their `id`. Those that have the same keys go in one statement."""
    groups = defaultdict(list)
    for row in rows:
        groups[tuple(row)].append(row)
    for names, group in groups.items():
        if names != ("id",):
            backend().update(model, group)


def delete_by_id(model: type[Model], ids: Sequence[int]) -> None:
    if ids:
        backend().delete_by_id(model, ids)


def delete(rows: QuerySet[Any]) -> int:
    """Delete with one statement. `QuerySet.delete` would load every row if the site has a catch-all receiver."""
    return backend().delete(rows)
