"""Runs hand-written SQL on PostgreSQL: prepared where that is safe, and several statements to a round trip."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DataError, connections

from scheduled_actions.engine.errors import ClaimLost

if TYPE_CHECKING:
    from scheduled_actions.engine.pipeline import Pipeline

Ending = Literal["COMMIT", "COMMIT AND CHAIN"]
DIVISION_BY_ZERO = "22012"
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_numbers = count()


@dataclass
class Session:
    """A cluster's own connection, known to reach the server without a pooler between."""

    id: int
    pipeline: "Pipeline | None" = None
    prepared: set[str] = field(default_factory=set)


def on_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def session() -> Session | None:
    return getattr(connections[DEFAULT_DB_ALIAS], "paceline_session", None)


class Statement:
    """SQL with `%(name)s::type` placeholders. Call it with those names; it returns its rows.

    `by_index` pins the planner until the transaction ends, so such a statement must not come before user code in one.
    """

    def __init__(self, name: str, text: str, *, by_index: bool = False) -> None:
        self.name, self.by_index = f"paceline_{name}_{next(_numbers)}", by_index
        self.uses: list[str] = _PLACEHOLDER.findall(text)
        self.text = _PLACEHOLDER.sub("%s", text)
        self.names = names = list(dict.fromkeys(self.uses))
        numbered = _PLACEHOLDER.sub(lambda match: f"${names.index(match[1]) + 1}", text)
        self.prepare = f"PREPARE {self.name} AS {numbered}"
        self.execute = f"EXECUTE {self.name}" + (f"({', '.join(['%s'] * len(names))})" if names else "")

    def __call__(self, **values: Any) -> list[tuple[Any, ...]]:
        return run(Call(self, values))

    def given(self, **values: Any) -> "Call":
        return Call(self, values)


class Call(NamedTuple):
    statement: Statement
    values: dict[str, Any]


# A queue's size changes faster than its statistics, so a plan made for an empty table must suit a full one too.
_pin_planner = Statement(
    "pin_planner",
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),"
    " set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)",
).given()


def run(*calls: Call, ending: Ending | None = None) -> list[tuple[Any, ...]]:
    """Make calls in one round trip, and return the last one's rows. Under autocommit they are one transaction.

    An `ending` commits the open transaction in the same trip, and no rows come back.
    """
    connection: Any = connections[DEFAULT_DB_ALIAS]
    if any(call.statement.by_index for call in calls):
        calls = (_pin_planner, *calls)
    if not (ours := _prepared_for(calls, connection)):
        values = [given[name] for statement, given in calls for name in statement.uses]
        return _by_cursor([statement.text for statement, _ in calls], values, ending, connection)
    if not ours.pipeline or connection.connection.pgconn.pipeline_status:  # User code may have begun its own.
        values = [given[name] for statement, given in calls for name in statement.names]
        return _by_cursor([statement.execute for statement, _ in calls], values, ending, connection)
    connection.validate_no_broken_transaction()
    commands = [(statement.name.encode(), [given[name] for name in statement.names]) for statement, given in calls]
    with connection.wrap_database_errors:
        return ours.pipeline.run(commands, ending)


def _prepared_for(calls: Iterable[Call], connection: Any) -> Session | None:
    """Return the connection's session with these statements prepared in it, or None if they cannot be."""
    if not getattr(connection, "paceline_session", None):
        return None
    connection.close_if_health_check_failed()
    connection.ensure_connection()  # A new connection has a new session.
    ours: Session | None = connection.paceline_session
    # When psycopg prepares statements of its own, it deallocates ours with them at every rollback.
    if ours is None or getattr(connection.connection, "prepare_threshold", None) is not None:
        return None
    for statement, _ in calls:
        if statement.name not in ours.prepared:
            with connection.cursor() as cursor:
                cursor.execute(statement.prepare)
            ours.prepared.add(statement.name)
    return ours


def _by_cursor(texts: list[str], values: list[Any], ending: Ending | None, connection: Any) -> list[tuple[Any, ...]]:
    text = "; ".join([*texts, ending] if ending else texts)
    with connection.cursor() as cursor:
        if connection.features.uses_server_side_binding:
            with connection.wrap_database_errors:  # Several statements cannot be prepared as one.
                cursor.cursor.execute(connection.ops.compose_sql(text, values), prepare=False)
        else:
            cursor.execute(text, values)
        if ending:
            return []
        if hasattr(connection.connection, "pgconn"):  # psycopg2 is at the last result already.
            for _ in texts[1:]:
                cursor.cursor.nextset()
        rows: list[tuple[Any, ...]] = cursor.cursor.fetchall()
        return rows


def run_strictly(*calls: Call, ending: Ending | None = None) -> None:
    """Run calls that divide by zero, and so undo each other, if a claim is lost; then raise `ClaimLost`."""
    try:
        run(*calls, ending=ending)
    except DataError as error:
        if sqlstate(error) == DIVISION_BY_ZERO:
            raise ClaimLost from None
        raise


def sqlstate(error: BaseException) -> str:
    """Return PostgreSQL's code for one of Django's errors, from either driver, or "" if it has none."""
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""


def early_commit() -> Ending | None:
    """Return the ending with which the last statement of an `atomic()` can save it a round trip, if that is safe."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    ours = session()
    outermost = len(connection.atomic_blocks) == 1 and connection.commit_on_exit
    # psycopg2 would send a second COMMIT. And an interrupt just after ours would lose the `on_commit` hooks.
    return "COMMIT" if ours and ours.pipeline and outermost and not connection.run_on_commit else None


def array(numbers: Any) -> str:
    """Write integers as an array literal, far faster than the driver adapts a list."""
    return "{" + ",".join(map(str, numbers)) + "}"
