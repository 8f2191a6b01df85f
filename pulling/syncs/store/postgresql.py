"""Reads and writes a sync's rows on PostgreSQL, with one prepared statement for each step of a page."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import orjson
from django.db import DEFAULT_DB_ALIAS, connections

from pulling.models.sync_notes import FetchedPage, UnseenRow
from pulling.syncs.fields import stored_as
from pulling.syncs.store.portable import PortableStore, quoted_column, quoted_table
from pulling.syncs.table import Names, Scope, Table
from scheduled_actions.engine.db.postgresql import sql, statements
from scheduled_actions.engine.db.postgresql.statements import Statement, array

# The fields whose values come back from the driver as Django gives them, and go to the server as JSON.
_PLAIN_FIELDS = {
    *("CharField", "TextField", "SlugField", "EmailField", "URLField", "UUIDField", "BooleanField", "JSONField"),
    *("IntegerField", "BigIntegerField", "SmallIntegerField", "AutoField", "BigAutoField", "SmallAutoField"),
    *("PositiveIntegerField", "PositiveBigIntegerField", "PositiveSmallIntegerField", "FloatField", "DecimalField"),
    *("DateTimeField", "DateField", "TimeField"),
}

# A first run fills a table faster than its statistics follow, and a plan for an empty table would scan it for each key.
# So the planner is held to indexes.
_PIN = statements.PinForOne(statements.ONE_PLAN | {"enable_sort": "off"})
_pin, _RESTORED = _PIN.call, _PIN.undone

_note_pages = Statement(
    "note_pages",
    f"""
    INSERT INTO {FetchedPage._meta.db_table} (run_id, digest)
    SELECT * FROM unnest(%(runs)s::bigint[], %(digests)s::bigint[]) ON CONFLICT DO NOTHING RETURNING run_id
    """,
)
_forget_unseen = Statement(
    "forget_unseen",
    f"""
    DELETE FROM {UnseenRow._meta.db_table}
    WHERE row_id = ANY(ARRAY(SELECT json_array_elements_text(%(ids)s::json))) AND table_number = %(table)s::bigint
        AND {_RESTORED}
    RETURNING 1
    """,
)


class PostgreSQLStore(PortableStore):
    """A field of any other kind, such as one of the site's own, takes the portable way."""

    def find(
        self, table: Table, scope: Scope, keys: Sequence[tuple[Any, ...]], names: Names, *, lock: bool
    ) -> list[tuple[Any, ...]]:
        if None in scope.values() or not _are_plain(table, ("pk", *scope, *names)):
            return super().find(table, scope, keys, names, lock=lock)
        statement, json_places = _find(table, names, lock)
        wanted = [dict(zip(table.key, key, strict=True)) for key in (sorted(keys) if lock else keys)]
        rows = statements.run(_pin, statement.given(rows=_dumps(wanted), shared=_dumps(scope)))
        for at in json_places:  # Django has the driver leave JSON as text.
            rows = [(*row[:at], row[at] and json.loads(row[at]), *row[at + 1 :]) for row in rows]
        return rows

    def find_unchanged(
        self, table: Table, scope: Scope, rows: list[dict[str, Any]], names: Names
    ) -> dict[int, Any] | None:
        if None in scope.values() or not _are_plain(table, ("pk", *scope, *names)):
            return None
        return dict(statements.run(_pin, _find_unchanged(table, names).given(rows=_dumps(rows), shared=_dumps(scope))))

    def insert(self, table: Table, rows: list[dict[str, Any]], shared: dict[str, Any]) -> None:
        if _are_plain(table, (*rows[0], *shared)):
            _insert(table, tuple(rows[0]), tuple(shared))(rows=_dumps(rows), shared=_dumps(shared))
        else:
            super().insert(table, rows, shared)

    def update(self, table: Table, rows: list[dict[str, Any]]) -> None:
        if _are_plain(table, names := tuple(rows[0])):
            statements.run(_pin, _update(table, names).given(rows=_dumps(rows)))
        else:
            super().update(table, rows)

    def note_pages(self, digests: dict[int, int]) -> set[int]:
        rows = _note_pages(runs=array(digests), digests=array(digests.values())) if digests else []
        return {run for (run,) in rows}

    def forget_unseen(self, table: Table, ids: list[str]) -> None:
        statements.run(_pin, _forget_unseen.given(ids=_dumps(ids), table=table.number))


def _dumps(value: Any) -> str:
    try:
        return orjson.dumps(value, str).decode()
    except TypeError:  # orjson stops at 64-bit integers.
        return json.dumps(value, default=str)


@cache
def _are_plain(table: Table, names: Names) -> bool:
    fields = [stored_as(table.field(name)) for name in names]
    return all(
        type(field).__name__ in _PLAIN_FIELDS
        and type(field).__module__.startswith("django.db.")
        and not (getattr(field, "encoder", None) or getattr(field, "decoder", None))
        for field in fields
    )


def _types(table: Table, names: Names) -> dict[str, str]:
    # A cast to varchar(n) would cut long text silently, where the column refuses it.
    wrapper = connections[DEFAULT_DB_ALIAS]
    return {name: stored_as(table.field(name)).cast_db_type(wrapper).split("(")[0] for name in names}


def _given(table: Table, varying: Names, shared: Names) -> str:
    """Return the tables `r`, of the rows, and `s`, of the one row of what they share."""
    return sql.records("rows", _types(table, varying)) + _shared(table, shared)


def _shared(table: Table, names: Names) -> str:
    return f", json_to_record(%(shared)s::json) AS s({sql.typed(_types(table, names))})" if names else ""


def _row_of(table: Table, columns: str, *, lock: bool = False) -> str:
    """Return the table `found`, of the one row that has the key in `r` and the scope in `s`."""
    wanted = {name: f's."{name}"' for name in table.scope} | {name: f'r."{name}"' for name in table.key}
    # A range on the unique index's last column, with its order, rules out an index on the scope alone.
    last, value = quoted_column(table, table.unique[-1]), wanted.pop(table.unique[-1])
    conditions = [f"t.{quoted_column(table, name)} = {given}" for name, given in wanted.items()]
    conditions.append(f"t.{last} >= {value} AND t.{last} <= {value}")
    conditions += [f'{_exact(table, name)} = s."{name}"' for name in table.scope if _has_collation(table, name)]
    return f"""
        LATERAL (
            SELECT t.{quoted_column(table, "pk")} AS pk, {columns} FROM {quoted_table(table)} t
            WHERE {" AND ".join(conditions)} ORDER BY t.{last} LIMIT 1 {"FOR NO KEY UPDATE" if lock else ""}
        ) found
    """


def _has_collation(table: Table, name: str) -> bool:
    return bool(getattr(stored_as(table.field(name)), "db_collation", None))


def _exact(table: Table, name: str) -> str:
    """A column's own collation may ignore case."""
    return f"t.{quoted_column(table, name)}" + (' COLLATE "C"' if _has_collation(table, name) else "")


@cache
def _find(table: Table, names: Names, lock: bool) -> tuple[Statement, list[int]]:
    found = _row_of(table, ", ".join(f"t.{quoted_column(table, name)}" for name in names), lock=lock)
    text = f"SELECT found.* FROM {_given(table, table.key, tuple(table.scope))}, {found} WHERE {_RESTORED}"
    places = [at for at, name in enumerate(names, 1) if table.field(name).get_internal_type() == "JSONField"]
    return Statement("sync_find", text), places


@cache
def _find_unchanged(table: Table, names: Names) -> Statement:
    is_same = " AND ".join(f'{_exact(table, name)} IS NOT DISTINCT FROM r."{name}"' for name in names)
    labels = ", ".join(f'"{name}"' for name in (*names, "its place"))
    text = f"""
        SELECT r."its place" - 1, found.pk
        FROM ROWS FROM (json_to_recordset(%(rows)s::json) AS ({sql.typed(_types(table, names))}))
            WITH ORDINALITY r({labels}){_shared(table, tuple(table.scope))},
            {_row_of(table, f"{is_same} AS is_same")}
        WHERE found.is_same AND {_RESTORED}
    """
    return Statement("sync_unchanged", text)


@cache
def _insert(table: Table, varying: Names, shared: Names) -> Statement:
    columns = ", ".join(quoted_column(table, name) for name in (*varying, *shared))
    insert = f"INSERT INTO {quoted_table(table)} ({columns}) SELECT * FROM {_given(table, varying, shared)}"
    return Statement("sync_insert", f"WITH inserted AS ({insert}) SELECT 1")


@cache
def _update(table: Table, names: Names) -> Statement:
    changes = ", ".join(f'{quoted_column(table, name)} = r."{name}"' for name in names if name != "pk")
    pk = quoted_column(table, "pk")
    text = f"""
        WITH r AS (SELECT * FROM {_given(table, names, ())})
        UPDATE {quoted_table(table)} t SET {changes} FROM r
        WHERE t.{pk} = ANY(ARRAY(SELECT pk FROM r)) AND t.{pk} = r.pk AND {_RESTORED} RETURNING 1
    """
    return Statement("sync_update", text)
