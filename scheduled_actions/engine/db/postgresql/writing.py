"""Generates inserts and updates from models, once for each set of fields.

Many rows travel as one JSON parameter. A single row travels as plain parameters, which the server reads faster.
"""

from collections.abc import Iterable, Sequence
from functools import cache

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import JSONField, Model

from scheduled_actions.engine.db.claims import ClaimedJob
from scheduled_actions.engine.db.postgresql import sql
from scheduled_actions.engine.db.postgresql.statements import Call, Statement, array
from scheduled_actions.engine.db.rows import NewRows, Values, batches, defaults_of, dumps, field_of

ROWS_AT_ONCE = 2000
MANY_ROWS = 100
Names = tuple[str, ...]


def inserting(new: NewRows) -> list[Call]:
    """Return the calls that insert these rows and give their ids."""
    model, rows, shared = _with_more_shared(new) if len(new.rows) >= MANY_ROWS else new
    if not rows:
        return []
    given = _without_nulls(shared)
    statement, defaults = _insert(model, tuple(rows[0]), tuple(given))
    common = dumps(defaults | given)
    return [statement.given(rows=text, shared=common) for _, text in batches(rows, ROWS_AT_ONCE)]


def _with_more_shared(new: NewRows) -> NewRows:
    """Send once what all rows have alike, since the server spends much of an insert on reading the JSON."""
    model, rows, shared = new
    alike = {name: value for name, value in rows[0].items() if all(row[name] is value for row in rows)}
    if not (alike and (own := [name for name in rows[0] if name not in alike])):
        return new
    return NewRows(model, [{name: row[name] for name in own} for row in rows], shared | alike)


def inserting_one(model: type[Model], row: Values, notify: str | None) -> Call:
    """Return the call that inserts a row and gives its id, and perhaps notifies a lane."""
    given = _without_nulls(row)
    statement, insert = _insert_one(model, tuple(given), notify is not None)
    values = {"notify": notify}
    insert.add_values(given, values)
    return Call(statement, values)


def updating(model: type[Model], rows: Sequence[Values]) -> list[Call]:
    statement = _update(model, tuple(rows[0]))
    return [
        statement.given(rows=text, ids=array(row["id"] for row in batch)) for batch, text in batches(rows, ROWS_AT_ONCE)
    ]


def finishing(jobs: Sequence[ClaimedJob], records: Sequence[NewRows]) -> list[Call]:
    """Return the calls that delete jobs and insert their records. The last fails unless every claim holds.

    Records of one row are part of that last statement, so one job with its history costs one statement.
    """
    calls, shapes, single_rows = [], [], []
    for new in records:
        model, rows, shared = new
        if len(rows) == 1:
            row = _without_nulls(shared) | rows[0] if shared else rows[0]
            shapes.append((model, tuple(row)))
            single_rows.append(row)
        else:
            calls += inserting(new)
    statement, inserts = _finish(len(jobs) == 1, *shapes)
    values: Values = {"id": jobs[0].id, "claim": jobs[0].claim} if len(jobs) == 1 else sql.fences(jobs)
    for insert, row in zip(inserts, single_rows, strict=True):
        insert.add_values(row, values)
    return [*calls, Call(statement, values)]


def column_types(model: type[Model], names: Iterable[str]) -> dict[str, str]:
    # A cast to varchar(n) would cut long text silently, where the column refuses it.
    return {name: field_of(model, name).cast_db_type(connections[DEFAULT_DB_ALIAS]).split("(")[0] for name in names}


class _RowInsert:
    """The INSERT of one row with these fields. `prefix` keeps its placeholders apart from a statement's others."""

    def __init__(self, model: type[Model], given: Names, prefix: str) -> None:
        defaults = defaults_of(model, given)
        names = (*given, *defaults)
        self._given = [prefix + name for name in given]
        self._defaults = {prefix + name: value for name, value in defaults.items()}
        self._json = [prefix + name for name in names if isinstance(field_of(model, name), JSONField)]
        placeholders = ", ".join(f"%({prefix}{name})s" for name in names)
        self.text = f"INSERT INTO {model._meta.db_table} ({_columns(model, names)}) VALUES ({placeholders})"

    def add_values(self, row: Values, values: Values) -> None:
        values.update(zip(self._given, row.values(), strict=True))
        values.update(self._defaults)
        for name in self._json:
            if values[name] is not None:
                values[name] = dumps(values[name])


@cache
def _insert(model: type[Model], varying: Names, shared: Names) -> tuple[Statement, Values]:
    defaults = defaults_of(model, (*varying, *shared))
    source = sql.records("rows", column_types(model, varying))
    if common := column_types(model, (*shared, *defaults)):
        source += f", json_to_record(%(shared)s::json) AS s({sql.typed(common)})"
    columns = _columns(model, (*varying, *common))
    text = f"INSERT INTO {model._meta.db_table} ({columns}) SELECT * FROM {source} RETURNING id"
    return Statement("insert", text), defaults


@cache
def _insert_one(model: type[Model], given: Names, notifies: bool) -> tuple[Statement, _RowInsert]:
    insert = _RowInsert(model, given, "row_")
    returning = f"id, pg_notify('{sql.CHANNEL}', %(notify)s)" if notifies else "id"
    return Statement("insert_one", f"{insert.text} RETURNING {returning}"), insert


@cache
def _update(model: type[Model], names: Names) -> Statement:
    changes = ", ".join(f'"{field_of(model, name).column}" = r."{name}"' for name in names if name != "id")
    return Statement(
        "update",
        f"UPDATE {model._meta.db_table} t SET {changes} FROM {sql.records('rows', column_types(model, names))}"
        " WHERE t.id = ANY(%(ids)s::bigint[]) AND t.id = r.id RETURNING 1",
    )


@cache
def _finish(one_job: bool, *shapes: tuple[type[Model], Names]) -> tuple[Statement, list[_RowInsert]]:
    inserts = [_RowInsert(model, names, f"row{index}_") for index, (model, names) in enumerate(shapes)]
    parts = [sql.FINISHED_ONE if one_job else sql.FINISHED]
    parts += [f"row{index} AS ({insert.text})" for index, insert in enumerate(inserts)]
    expected = "1" if one_job else "cardinality(%(ids)s::bigint[])"
    text = f"WITH {', '.join(parts)} SELECT {sql.require_claims(f'count(*) = {expected}')} FROM finished"
    return Statement("finish_all", text, by_index=True), inserts


def _columns(model: type[Model], names: Iterable[str]) -> str:
    return ", ".join(f'"{field_of(model, name).column}"' for name in names)


def _without_nulls(values: Values) -> Values:
    return {name: value for name, value in values.items() if value is not None}
