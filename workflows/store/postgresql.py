"""The store for PostgreSQL: one prepared statement for each call."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import atomic

from scheduled_actions.conf import conf
from scheduled_actions.engine import ClaimLost, bulk, waking
from scheduled_actions.engine.db.postgresql import statements
from scheduled_actions.engine.db.postgresql.sql import fences
from scheduled_actions.engine.db.postgresql.statements import Call, array
from workflows.jobs import LANE
from workflows.models import WorkUnit
from workflows.store import sql
from workflows.store.interface import InboxPage, Store
from workflows.store.writes import Writes, Written

FIELD_NAMES = [field.attname for field in sql.UNIT_FIELDS]
JSON_POSITIONS = [FIELD_NAMES.index(name) for name in sql.JSON_FIELDS]


class PostgreSQLStore(Store):
    def insert_unit(self, unit: WorkUnit, code: str) -> bool:
        names = ("name", "key", "step", "subject_type", "subject_id", "context")
        values = {name: getattr(unit, name) for name in names}
        for (pk,) in sql.insert_unit(state=bulk.dumps(unit.state), now=unit.started_at, code=code, **values):
            unit.pk, unit._state.adding, unit._state.db = pk, False, DEFAULT_DB_ALIAS
            waking.wake(LANE)
        return unit.pk is not None

    def units(self, ids: Sequence[int]) -> dict[int, WorkUnit]:
        return {row[0]: _unit(list(row)) for row in sql.units(ids=array(ids))}

    def waiting_now(self, channel: int) -> dict[int, int]:
        return dict(sql.waiting_now(channel=channel))

    @contextmanager
    def lock_inbox(self, limit: int) -> Iterator[InboxPage]:
        # A test's own transaction, which this joins under `drain`, must not be given a timeout.
        idle_ms = 0 if connections[DEFAULT_DB_ALIAS].in_atomic_block else int(conf().LEASE * 1000)
        with atomic():
            rows = sql.lock_inbox(limit=limit, idle_ms=idle_ms)
            yield InboxPage([row[:3] for row in rows], bool(rows and rows[0][3]))

    def waiters(self, after: Mapping[int, int], limit: int) -> dict[int, list[int]]:
        found: dict[int, list[int]] = {channel: [] for channel in after}
        if after:
            for channel, unit in sql.waiters(channels=array(after), after=array(after.values()), limit=limit):
                found[channel].append(unit)
        return found

    def lock_paused(self, ids: Collection[int], with_state: bool) -> list[tuple[WorkUnit, bool]]:
        if not ids:
            return []
        return [(_unit(row), queued) for *row, queued in sql.lock_paused(ids=array(ids), with_state=with_state)]

    def write(self, writes: Writes) -> Written:
        rows = statements.run(_call(writes, strict=False))
        claimed_ids = sorted(pk for kind, pk in rows if kind == "claimed")
        if len(rows) - len(claimed_ids) != writes.fenced:
            raise ClaimLost
        return Written(claimed_ids, {pk for kind, pk in rows if kind == "watched"})

    def write_last(self, writes: Writes) -> Written:
        statements.run_strictly(_call(writes, strict=True), ending=statements.early_commit())
        return Written()


def _call(writes: Writes, *, strict: bool) -> Call:
    values: bulk.Values = fences(writes.finished) if writes.finished else {}
    values |= {f"d{n}": array(ids) for n, ids in enumerate(writes.deletes.values())}
    values |= {f"i{n}": bulk.dumps(rows) for n, rows in enumerate(writes.inserts.values())}
    for n, rows in enumerate(writes.updates.values()):
        values |= {f"u{n}": bulk.dumps(rows), f"k{n}": array(row["id"] for row in rows)}
    shape = tuple(writes.deletes), tuple(writes.inserts), tuple(writes.updates), bool(writes.finished)
    return sql.writes(*shape, strict).given(expected=writes.fenced, **values)


def _unit(row: list[Any]) -> WorkUnit:
    for position in JSON_POSITIONS:
        row[position] = row[position] and json.loads(row[position])
    return WorkUnit.from_db(DEFAULT_DB_ALIAS, FIELD_NAMES, row)
