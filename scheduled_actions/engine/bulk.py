"""Writes many rows at a few microseconds each. Rows are dicts of column values; no model signal is sent."""

import json
from collections.abc import Sequence
from functools import cache
from typing import Any

import orjson
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import JSONField, Model, QuerySet

from scheduled_actions.engine import sql
from scheduled_actions.engine.statements import Statement, array, on_postgresql

Values = dict[str, Any]
ROWS_AT_ONCE = 2000


def insert(model: type[Model], rows: Sequence[Values], *, notify: str | None = None, **shared: Any) -> list[int]:
    """Insert rows that have the same keys, and return their ids in order. `shared` gives values that all have."""
    if not rows:
        return []
    if not on_postgresql():
        return _insert_by_orm(model, rows, shared)
    if len(rows) == 1:
        rows, shared = [{}], shared | rows[0]
    shared = {name: value for name, value in shared.items() if value is not None}
    statement, defaults, json_columns = _insertion(model, tuple(rows[0]), tuple(shared), notify is not None)
    values = defaults | shared
    for name in json_columns:
        values[name] = dumps(values[name])
    ids: list[int] = []
    for first in range(0, len(rows), ROWS_AT_ONCE):
        text = dumps(rows[first : first + ROWS_AT_ONCE])
        ids += [row[0] for row in statement(_rows=text, _lane=notify, **values)]
    return ids


def update(model: type[Model], rows: Sequence[Values]) -> None:
    """Update rows that have the same keys, `id` among them."""
    if not rows:
        return
    if on_postgresql():
        _updating(model, tuple(rows[0]))(_rows=dumps(rows), _ids=array(row["id"] for row in rows))
        return
    connection = connections[DEFAULT_DB_ALIAS]
    fields = [_field(model, name) for name in rows[0] if name != "id"]
    values = [[*(f.get_db_prep_save(row[f.attname], connection) for f in fields), row["id"]] for row in rows]
    sql.update_each(model._meta.db_table, [field.column for field in fields], values)


def delete(rows: QuerySet[Any]) -> int:
    """Delete with one statement. `QuerySet.delete` would load every row if the site has a catch-all receiver."""
    deleted: int = rows._raw_delete(DEFAULT_DB_ALIAS)
    return deleted or 0


def dumps(value: Any) -> str:
    try:
        return orjson.dumps(value).decode()
    except TypeError:  # orjson stops at 64-bit integers.
        return json.dumps(value, default=str)


def _insert_by_orm(model: type[Model], rows: Sequence[Values], shared: Values) -> list[int]:
    instances = [model(**shared | row) for row in rows]
    if connections[DEFAULT_DB_ALIAS].features.can_return_rows_from_bulk_insert:
        model._base_manager.bulk_create(instances, batch_size=500)
    else:
        for instance in instances:
            instance.save_base(force_insert=True)
    return [instance.pk for instance in instances]


@cache
def _insertion(
    model: type[Model], varying: tuple[str, ...], shared: tuple[str, ...], notifies: bool
) -> tuple[Statement, Values, list[str]]:
    defaults = {
        field.attname: field.get_default()
        for field in model._meta.concrete_fields
        if not (field.null or field.primary_key or field.has_db_default() or field.attname in (*varying, *shared))
    }
    fixed = (*shared, *defaults)
    statement = sql.insert_statement(
        model._meta.db_table, column_types(model, varying), column_types(model, fixed), notifies
    )
    return statement, defaults, [name for name in fixed if isinstance(_field(model, name), JSONField)]


@cache
def _updating(model: type[Model], varying: tuple[str, ...]) -> Statement:
    return sql.update_statement(model._meta.db_table, column_types(model, varying))


def column_types(model: type[Model], names: tuple[str, ...]) -> dict[str, str]:
    # A cast to varchar(n) would cut long text silently, where the column refuses it.
    return {name: _field(model, name).cast_db_type(connections[DEFAULT_DB_ALIAS]).split("(")[0] for name in names}


def _field(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)
