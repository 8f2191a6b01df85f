"""Reads and writes a sync's rows on any database. What every page does is SQL, which the ORM is slow to build."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models import Func, QuerySet, Value
from django.db.models.functions import Cast

from pulling.models.sync_notes import FetchedPage, UnseenRow
from pulling.syncs.fields import stored_as
from pulling.syncs.table import Names, Scope, Table
from scheduled_actions.engine import bulk, db

ROWS_AT_ONCE = 500
# Drivers take the values of these fields as they are.
_NEED_NO_PREPARING = {
    *(models.CharField, models.TextField, models.SlugField, models.EmailField, models.URLField),
    *(models.IntegerField, models.BigIntegerField, models.SmallIntegerField, models.PositiveIntegerField),
    *(models.PositiveBigIntegerField, models.PositiveSmallIntegerField, models.FloatField, models.BooleanField),
}


class PortableStore:
    # The site's rows

    def in_scope(self, table: Table, scope: Scope) -> QuerySet[Any]:
        """Return the rows that have exactly these values, whatever their columns' collations."""
        rows: QuerySet[Any] = table.rows.filter(**scope)
        for name, value in scope.items():
            if value is not None and _is_text(table, name):
                exact = Func(name, template=db.backend().exactly(connection, "%(expressions)s"))
                rows = rows.alias(**{f"exact_{name}": exact}).filter(**{f"exact_{name}": value})
        return rows

    def find(
        self, table: Table, scope: Scope, keys: Sequence[tuple[Any, ...]], names: Names, *, lock: bool
    ) -> list[tuple[Any, ...]]:
        """Return the primary key and the named values of the rows that have these keys, and perhaps of others."""
        wanted = {name: list(set(values)) for name, values in zip(table.key, zip(*keys, strict=True), strict=True)}
        wanted |= {name: [value] for name, value in scope.items()}
        if not lock or db.has_one_writer():
            return _select(table, ("pk", *names), wanted)
        # By id: on MySQL a search that locks waits for rows that it only passes.
        ids = [pk for (pk,) in _select(table, ("pk",), wanted)]
        with db.backend().locking_by_index():
            return _select(table, ("pk", *names), {"pk": ids}, "FOR UPDATE") if ids else []

    def find_unchanged(
        self, table: Table, scope: Scope, rows: list[dict[str, Any]], names: Names
    ) -> dict[int, Any] | None:
        """Return the primary keys of those that are stored just so, by their places. A value left out counts as null.

        It is only a shortcut, so a database that cannot compare them itself returns None.
        """
        return None

    def insert(self, table: Table, rows: list[dict[str, Any]], shared: dict[str, Any]) -> None:
        """Insert rows that have the same keys. `shared` gives values that all of them have."""
        columns = _prepared(table, rows)
        columns |= {name: values * len(rows) for name, values in _prepared(table, [shared]).items()}
        text = f"INSERT INTO {quoted_table(table)} ({', '.join(columns)}) VALUES ({', '.join(['%s'] * len(columns))})"
        with connection.cursor() as cursor:
            cursor.executemany(text, list(zip(*columns.values(), strict=True)))

    def update(self, table: Table, rows: list[dict[str, Any]]) -> None:
        """Update locked rows that have the same keys, `pk` among them."""
        columns = _prepared(table, rows)
        ids = columns.pop(pk := quoted_column(table, "pk"))
        text = f"UPDATE {quoted_table(table)} SET {', '.join(f'{name} = %s' for name in columns)} WHERE {pk} = %s"
        with connection.cursor() as cursor:
            cursor.executemany(text, list(zip(*columns.values(), ids, strict=True)))

    # Our own rows

    def note_pages(self, digests: dict[int, int]) -> set[int]:
        """Note the page that each locked run asks for, and return the runs that have not asked for theirs before."""
        if not digests:
            return set()
        pages, wanted = FetchedPage._meta.db_table, " OR ".join(["run_id = %s AND digest = %s"] * len(digests))
        known = {run for (run,) in _run(f"SELECT run_id FROM {pages} WHERE {wanted}", [*chain(*digests.items())])}
        with connection.cursor() as cursor:
            new = [pair for pair in digests.items() if pair[0] not in known]
            cursor.executemany(f"INSERT INTO {pages} (run_id, digest) VALUES (%s, %s)", new)
        return digests.keys() - known

    def note_unseen(self, table: Table, rows: QuerySet[Any], state: int) -> int:
        """Make an `UnseenRow` for each of these, without reading them, and return how many there are."""
        values = rows.values_list(Value(state), Value(table.number), Cast("pk", models.CharField()))
        select, parameters = values.query.sql_with_params()
        with connection.cursor() as cursor:
            text = f"INSERT INTO {UnseenRow._meta.db_table} (state_id, table_number, row_id) {select}"
            cursor.execute(text, parameters)
            return int(cursor.rowcount)

    def forget_unseen(self, table: Table, ids: list[str]) -> None:
        for first in range(0, len(ids), ROWS_AT_ONCE):
            bulk.delete(UnseenRow.objects.filter(table_number=table.number, row_id__in=ids[first:][:ROWS_AT_ONCE]))


def quoted_table(table: Table) -> str:
    return connection.ops.quote_name(table.model._meta.db_table).replace("%", "%%")


def quoted_column(table: Table, name: str) -> str:
    return connection.ops.quote_name(table.field(name).column).replace("%", "%%")


def _run(text: str, parameters: list[Any]) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(text, parameters)
        return list(cursor.fetchall()) if cursor.description else []


def _select(table: Table, names: Names, wanted: dict[str, list[Any]], ending: str = "") -> list[tuple[Any, ...]]:
    """Return the rows that have one of the wanted values in each of those fields."""
    source, conditions, parameters = quoted_table(table), [], []
    for name, values in wanted.items():
        column = f"{source}.{quoted_column(table, name)}"
        if values == [None]:
            conditions.append(f"{column} IS NULL")
            continue
        conditions.append(f"{column} IN ({', '.join(['%s'] * len(values))})")
        parameters += _for_the_driver(table.field(name), values)
        if name in table.scope and _is_text(table, name):
            conditions.append(f"{db.backend().exactly(connection, column)} = %s")
            parameters.append(parameters[-1])
    columns = ", ".join(quoted_column(table, name) for name in names)
    rows = _run(f"SELECT {columns} FROM {source} WHERE {' AND '.join(conditions)} {ending}", parameters)
    return db.from_the_driver([table.field(name) for name in names])(rows)


def _is_text(table: Table, name: str) -> bool:
    return isinstance(stored_as(table.field(name)), models.CharField | models.TextField)


def _prepared(table: Table, rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Return the rows' values as the driver takes them, by quoted column."""
    return {
        quoted_column(table, name): _for_the_driver(table.field(name), [row[name] for row in rows]) for name in rows[0]
    }


def _for_the_driver(field: Any, values: list[Any]) -> list[Any]:
    wrapper = connections[DEFAULT_DB_ALIAS]
    if type(field) in _NEED_NO_PREPARING:
        return values
    if type(field) is models.DateTimeField:  # These have been checked already.
        return list(map(wrapper.ops.adapt_datetimefield_value, values))
    return [field.get_db_prep_save(value, wrapper) for value in values]
