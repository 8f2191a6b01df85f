"""Queries that the ORM builds once, since building one takes several times longer than running it."""

from collections import namedtuple
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from functools import cache, partial, wraps
from typing import Any, cast

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Expression, QuerySet

from scheduled_actions.engine.db.backends import backend
from scheduled_actions.engine.db.django_internals import sql_of
from scheduled_actions.engine.db.rows import Place, field_of, from_the_driver

Build = Callable[..., QuerySet[Any]]
Run = Callable[..., list[Any]]


class _Argument(Expression):
    def __init__(self, place: int) -> None:
        super().__init__()
        self.place = Place(place)

    def as_sql(self, compiler: Any, connection: Any) -> tuple[str, Any]:
        return "%s", (self.place,)


def built_once(*columns: str) -> Callable[[Build], Run]:
    """Turn a function that returns a queryset into one that returns named tuples of these columns, or else instances.

    Its positional arguments may only be given to `filter` and `exclude`. Each is a number, a text, a time, None, or a
    collection for `__in`. Its keywords reach it as they are, and it is called again for each new set of them.

    On PostgreSQL one plan serves all arguments, so an order must be that of the index which the conditions use.
    A constant may hold no `%`.
    """

    def decorate(build: Build) -> Run:
        query_for = cache(lambda *shapes, **options: _query(build(*_stand_ins(shapes), **options), columns))

        @wraps(build)
        def run(*arguments: Any, **options: Any) -> list[Any]:
            shapes, values = _flattened(arguments)
            return query_for(*shapes, **options)(values)

        return run

    return decorate


def _flattened(arguments: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """Return each argument's shape, and all the values. A collection's shape is its size, padded so that few occur."""
    shapes: list[Any] = []
    values: list[Any] = []
    for each in arguments:
        if each is None:
            shapes.append(None)
        elif isinstance(each, Collection) and not isinstance(each, str):
            items = list(each)
            shapes.append(size := len(items) and 1 << (len(items) - 1).bit_length())
            values += items + items[-1:] * (size - len(items))
        else:
            shapes.append(...)
            is_time = isinstance(each, datetime)
            values.append(connections[DEFAULT_DB_ALIAS].ops.adapt_datetimefield_value(each) if is_time else each)
    return shapes, values


def _stand_ins(shapes: Sequence[Any]) -> list[Any]:
    new = map(_Argument, range(2**31)).__next__
    return [None if shape is None else new() if shape is ... else [new() for _ in range(shape)] for shape in shapes]


def _query(rows: QuerySet[Any], columns: Sequence[str]) -> Callable[[list[Any]], list[Any]]:
    model = rows.model
    names = columns or [field.attname for field in model._meta.concrete_fields]
    if (sql := sql_of(rows.values_list(*names))) is None:
        return lambda values: []
    fetch = backend().query_with_places(*sql, locks=rows.query.select_for_update)
    convert = from_the_driver([field_of(model, name) for name in names])
    make = cast(Any, namedtuple)("Row", names)._make if columns else partial(model.from_db, DEFAULT_DB_ALIAS, names)
    return lambda values: list(map(make, convert(fetch(values))))
