"""Writes many rows at a few microseconds each. Rows are dicts of column values; no model signal is sent."""

import json
from collections.abc import Sequence
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import orjson
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model, QuerySet

from scheduled_actions.engine import sql, statements
from scheduled_actions.engine.statements import Call, Statement, array, on_postgresql

Values = dict[str, Any]
ROWS_AT_ONCE = 2000
STATEMENT_BYTES = 2_000_000  # Well under MySQL's max_allowed_packet.


class Insertion(NamedTuple):
    """Rows to insert, all with the same keys. `shared` gives values that all of them have."""

    model: type[Model]
    rows: Sequence[Values]
    shared: Values = {}

    def calls(self) -> list[Call]:
        if not (rows := self.rows):
            return []
        given = _without_nulls(self.shared)
        statement, defaults = _inserting(self.model, tuple(rows[0]), tuple(given))
        shared = dumps(defaults | given)
        return [
            statement.given(rows=dumps(rows[first : first + ROWS_AT_ONCE]), shared=shared)
            for first in range(0, len(rows), ROWS_AT_ONCE)
        ]

    def run(self) -> list[int]:
        if not on_postgresql():
            return _insert_by_orm(*self)
        return [row[0] for call in self.calls() for row in statements.run(call)]


def insert(model: type[Model], rows: Sequence[Values], **shared: Any) -> list[int]:
    """Insert rows, and return their ids in order."""
    return Insertion(model, rows, shared).run()


def insert_one(model: type[Model], row: Values, woken: str | None) -> int:
    """Insert a row with no JSON column on PostgreSQL, and perhaps wake a lane, in a statement that is quick to plan."""
    given = _without_nulls(row)
    statement, defaults = _inserting_one(model, tuple(given), woken is not None)
    return int(statement(woken=woken, **defaults, **given)[0][0])


def _without_nulls(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}


def update(model: type[Model], rows: Sequence[Values]) -> None:
    """Update rows that have the same keys, `id` among them."""
    if not rows:
        return
    if on_postgresql():
        _updating(model, tuple(rows[0]))(rows=dumps(rows), ids=array(row["id"] for row in rows))
        return
    connection = connections[DEFAULT_DB_ALIAS]
    fields = [_field(model, name) for name in rows[0] if name != "id"]
    values = [[*(f.get_db_prep_save(row[f.attname], connection) for f in fields), row["id"]] for row in rows]
    sql.update_each(model._meta.db_table, [field.column for field in fields], values)


def delete(rows: QuerySet[Any]) -> int:
    """Delete with one statement. `QuerySet.delete` would load every row if the site has a catch-all receiver."""
    with sql.writing_by_index():
        deleted: int = rows._raw_delete(DEFAULT_DB_ALIAS)
    return deleted or 0


def dumps(value: Any) -> str:
    try:
        return orjson.dumps(value, _as_it_presents_itself, orjson.OPT_PASSTHROUGH_SUBCLASS).decode()
    except TypeError:  # orjson stops at 64-bit integers.
        return json.dumps(value, default=str)


def _as_it_presents_itself(value: Any) -> Any:
    """orjson would write what a subclass stores, which for a `QueryDict` is not the items that were checked."""
    if isinstance(value, dict):
        return dict(value.items())
    if isinstance(value, Enum):
        return value.value
    raise TypeError


def _insert_by_orm(model: type[Model], rows: Sequence[Values], shared: Values) -> list[int]:
    instances = [model(**shared | row) for row in rows]
    if connections[DEFAULT_DB_ALIAS].features.can_return_rows_from_bulk_insert:
        largest = max((len(dumps(shared | row)) for row in rows), default=1)
        model._base_manager.bulk_create(instances, batch_size=min(500, STATEMENT_BYTES // largest + 1))
    else:
        for instance in instances:
            instance.save_base(force_insert=True)
    return [instance.pk for instance in instances]


@cache
def _inserting(model: type[Model], varying: tuple[str, ...], shared: tuple[str, ...]) -> tuple[Statement, Values]:
    defaults = _defaults(model, (*varying, *shared))
    types = column_types(model, varying), column_types(model, (*shared, *defaults))
    return sql.insert_statement(model._meta.db_table, *types), defaults


@cache
def _inserting_one(model: type[Model], given: tuple[str, ...], notifies: bool) -> tuple[Statement, Values]:
    defaults = _defaults(model, given)
    return sql.insert_one_statement(model._meta.db_table, (*given, *defaults), notifies), defaults


def _defaults(model: type[Model], given: tuple[str, ...]) -> Values:
    return {
        field.attname: field.get_default()
        for field in model._meta.concrete_fields
        if not (field.null or field.primary_key or field.has_db_default() or field.attname in given)
    }


@cache
def _updating(model: type[Model], varying: tuple[str, ...]) -> Statement:
    return sql.update_statement(model._meta.db_table, column_types(model, varying))


def column_types(model: type[Model], names: tuple[str, ...]) -> dict[str, str]:
    # A cast to varchar(n) would cut long text silently, where the column refuses it.
    return {name: _field(model, name).cast_db_type(connections[DEFAULT_DB_ALIAS]).split("(")[0] for name in names}


def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)
