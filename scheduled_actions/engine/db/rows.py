"""Rows to be written, as dicts of field values, and their form as JSON."""

import json
from collections.abc import Callable, Container, Iterator, Sequence
from enum import Enum
from typing import Any, NamedTuple

import orjson
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

Values = dict[str, Any]
STATEMENT_BYTES = 2_000_000  # Well under MySQL's max_allowed_packet.


class NewRows(NamedTuple):
    """Rows to insert, all with the same keys. `shared` gives values that all of them have."""

    model: type[Model]
    rows: Sequence[Values]
    shared: Values = {}


class Place(NamedTuple):
    """Stands among a query's parameters for one of the values that it is run with."""

    number: int


def batches(rows: Sequence[Values], most: int) -> Iterator[tuple[Sequence[Values], str]]:
    """Split rows, in order, into batches that each fit one statement. Each comes with its JSON."""
    for first in range(0, len(rows), most):
        batch = rows[first : first + most]
        text = dumps(batch)
        if len(batch) > 1 and len(text.encode()) > STATEMENT_BYTES:
            yield from batches(batch, (len(batch) + 1) // 2)
        else:
            yield batch, text


def field_of(model: type[Model], name: str) -> Any:
    return model._meta.get_field(name)


def defaults_of(model: type[Model], given: Container[str]) -> Values:
    """Return the values that an insert of these fields must add, since the database has none for them."""
    return {
        field.attname: field.get_default()
        for field in model._meta.concrete_fields
        if not (field.null or field.primary_key or field.has_db_default() or field.attname in given)
    }


def from_the_driver(fields: Sequence[Any]) -> Callable[[list[Any]], list[Any]]:
    """Return a function that gives rows of these fields the values that the ORM would."""
    wrapper = connections[DEFAULT_DB_ALIAS]
    steps = [
        (place, column, convert)
        for place, column in enumerate(field.get_col(field.model._meta.db_table) for field in fields)
        for convert in wrapper.ops.get_db_converters(column) + column.get_db_converters(wrapper)
    ]

    def converted(rows: list[Any]) -> list[Any]:
        if not (rows and steps):
            return rows
        columns: list[Any] = list(zip(*rows, strict=True))
        wrapper = connections[DEFAULT_DB_ALIAS]
        for place, column, convert in steps:
            columns[place] = [convert(value, column, wrapper) for value in columns[place]]
        return list(zip(*columns, strict=True))

    return converted


def dumps(value: Any) -> str:
    """Return JSON with no spaces between its parts. Some queries match the stored text."""
    try:
        return orjson.dumps(value, _as_it_presents_itself, orjson.OPT_PASSTHROUGH_SUBCLASS).decode()
    except TypeError:  # orjson stops at 64-bit integers.
        return json.dumps(value, default=str, separators=(",", ":"))


def _as_it_presents_itself(value: Any) -> Any:
    """orjson would write what a subclass stores, which for a `QueryDict` is not the items that were checked."""
    if isinstance(value, dict):
        return dict(value.items())
    if isinstance(value, Enum):
        return value.value
    raise TypeError
