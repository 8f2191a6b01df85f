"""Keeps the records that could not be stored, and writes them when a run is retried."""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pulling.models.rejected_record import RejectedRecord
from pulling.models.sync_run import SyncRun
from pulling.syncs.mapping import Key, Rejection
from pulling.syncs.table import Scope, Table
from pulling.syncs.writing import Changes, Writer
from scheduled_actions.engine import bulk, db, storable

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

ROWS_AT_ONCE = 500


def add_up(run: SyncRun, changes: Changes) -> None:
    run.created += changes.created
    run.updated += len(changes.updated_ids)
    run.unchanged += changes.unchanged
    run.removed += len(changes.removed_ids)
    run.rejected += len(changes.rejections)


def keep(run: SyncRun, table: Table, scope: Scope, rejections: Sequence[Rejection]) -> None:
    rows = [
        {
            "text": (text := json.dumps(each.record, default=str, skipkeys=True)),
            "digest": storable.digest(text.encode()),
            "cause": _cause(each),
            "key": _digest(each.keys[0]) if each.keys else None,
        }
        for each in rejections
    ]
    bulk.insert(RejectedRecord, rows, run_id=run.pk, scope=_scope_digest(table, scope))


def waiting(table: Table, scope: Scope) -> Any:
    """Return the rejected records of a scope that a retry would still write."""
    return _waiting(_scope_digest(table, scope))


def are_waiting(table: Table, scope: Scope) -> bool:
    return bool(_one_waiting(_scope_digest(table, scope)))


def _waiting(scope: int) -> Any:
    return RejectedRecord.objects.filter(scope=scope, superseded=False)


@db.built_once("id")
def _one_waiting(scope: int) -> Any:
    return _waiting(scope)[:1]


def supersede(rejected: Any, changes: Changes) -> None:
    """Keep a retry from writing those of these rejected records whose keys have just been stored."""
    digests = list(map(_digest, changes.keys))
    for first in range(0, len(digests), ROWS_AT_ONCE):
        rejected.filter(key__in=digests[first : first + ROWS_AT_ONCE]).update(superseded=True)


def supersede_all_but_own(rejected: Any, run: SyncRun) -> None:
    """Do so for those that a run has not rejected too, though it read the whole list: they have changed or gone."""
    outdated = rejected.exclude(digest__in=RejectedRecord.objects.filter(run=run).values("digest"))
    while ids := list(outdated.values_list("pk", flat=True)[:ROWS_AT_ONCE]):
        RejectedRecord.objects.filter(pk__in=ids).update(superseded=True)


def has_any_without_key(run: SyncRun) -> bool:
    return run.rejected > 0 and RejectedRecord.objects.filter(run=run, key=None).exists()


def rewrite_some(sync: "Sync", scope: Scope, run: SyncRun, after: int, *, may_be_outdated: bool) -> int | None:
    """Write a batch of a run's rejected records. Return the one to go on after, or None at the end.

    A record whose key was unreadable cannot be superseded by its key. If it `may_be_outdated`, it changes no row.
    """
    batch = list(RejectedRecord.objects.filter(run=run, pk__gt=after).order_by("pk")[:ROWS_AT_ONCE])
    if not batch:
        return None
    causes: dict[int, str] = {}
    for has_key in (True, False):
        records = {row.pk: row.record for row in batch if (row.key is not None) == has_key and not row.superseded}
        writer = Writer(sync, scope, only_new=may_be_outdated and not has_key)
        changes = writer.write(list(records.values()))
        again = {id(each.record): _cause(each) for each in changes.rejections}
        causes |= {pk: again[id(record)] for pk, record in records.items() if id(record) in again}
        supersede(waiting(writer.table, scope).filter(pk__lt=batch[0].pk), changes)
        add_up(run, replace(changes, rejections=[]))
    bulk.update(RejectedRecord, [{"id": pk, "cause": cause} for pk, cause in causes.items()])
    run.rejected -= bulk.delete(RejectedRecord.objects.filter(pk__in={row.pk for row in batch} - causes.keys()))
    return batch[-1].pk


def _cause(rejection: Rejection) -> str:
    return storable.as_text(rejection.cause, length=2000)


def _scope_digest(table: Table, scope: Scope) -> int:
    return _digest((table.number, *sorted(scope), *(scope[name] for name in sorted(scope))))


def _digest(values: Key) -> int:
    return storable.digest(repr([str(_in_one_form(value)) for value in values]).encode())


def _in_one_form(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.astimezone(UTC)
    return value.normalize() if isinstance(value, Decimal) else value
