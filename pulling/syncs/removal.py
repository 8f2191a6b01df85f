"""Finds and removes the rows whose records have gone.

A full run begins by noting every row in its scope as *unseen*. The note is deleted when that run or `apply` meets the
row's record, or another run writes it. So a row made meanwhile is never at risk, and what stays noted is missing.
"""

from functools import lru_cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import QuerySet
from django.utils import timezone

from pulling.feed import feeds
from pulling.models.sync_notes import UnseenRow
from pulling.syncs.fields import stored_as
from pulling.syncs.store import store
from pulling.syncs.table import KEEP, Scope, Table
from scheduled_actions.engine import bulk, db

ROWS_AT_ONCE = 500
FEW = 10  # So many rows may be removed whatever their share.


def is_possible_in(table: Table) -> bool:
    """Say whether any sync removes rows of this table."""
    return table.removes or table.model in _models_with_removal(len(feeds.defined))


@lru_cache(maxsize=1)
def _models_with_removal(feeds_defined: int) -> set[Any]:
    return {getattr(feed, "model", None) for feed in feeds.defined.values() if getattr(feed, "missing", KEEP) != KEEP}


def note_all(table: Table, scope: Scope, state: int) -> int:
    """Note the rows in scope as unseen, in place of an earlier run's notes, and return how many there are."""
    bulk.delete(unseen(state))
    return store().note_unseen(table, _removable(table, scope), state)


def spare(table: Table, ids: list[Any]) -> None:
    if ids:
        pk, connection = table.model._meta.pk, connections[DEFAULT_DB_ALIAS]
        store().forget_unseen(table, [str(pk.get_db_prep_value(each, connection)) for each in ids])


def unseen(state: int) -> Any:
    return UnseenRow.objects.filter(state_id=state)


def is_too_many(missing: int, rows: int) -> bool:
    return missing > FEW and 2 * missing > rows


def remove_some(table: Table, scope: Scope, state: int, after: int) -> tuple[list[Any], int | None]:
    """Remove a batch of the missing rows. Return their ids, and the note to go on after, or None at the end."""
    mine = UnseenRow.objects.filter(db.backend().equal_by_index("state_id", state), pk__gt=after)
    notes = dict(mine.order_by("state_id", "pk").values_list("pk", "row_id")[:ROWS_AT_ONCE])
    if not notes:
        return [], None
    to_python = stored_as(table.model._meta.pk).to_python
    rows = table.rows.filter(pk__in=map(to_python, notes.values()))
    # The scope is compared here: given it, a planner may go through the whole scope for each batch.
    names = (*scope, *([table.stamp] if table.stamp else []))
    expected = (*scope.values(), *([None] if table.stamp else []))
    with db.backend().locking_by_index():
        found = list(rows.order_by("pk").select_for_update().values_list("pk", *names))
    # A writer locks a row before it deletes the note, so only now is it known which notes are left.
    left = UnseenRow.objects.filter(pk__in=list(notes))
    still_unseen = set(map(to_python, left.locked().values_list("row_id", flat=True)))
    ids = [row[0] for row in found if row[0] in still_unseen and row[1:] == expected]
    remove(table, ids)
    bulk.delete(left)
    return ids, max(notes)


def remove(table: Table, ids: list[Any]) -> None:
    if ids:
        rows = table.rows.filter(pk__in=ids)
        if table.stamp:
            with db.backend().locking_by_index():
                rows.update(**table.touched() | {table.stamp: timezone.now()})
        else:
            rows.delete()


def _removable(table: Table, scope: Scope) -> QuerySet[Any]:
    rows = store().in_scope(table, scope)
    return rows.filter(**{table.stamp: None}) if table.stamp else rows
