"""Runs hand-written SQL on PostgreSQL: prepared where that is safe, and several statements to a round trip."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DataError, connections

from scheduled_actions.engine.db import django_internals
from scheduled_actions.engine.errors import ClaimLost

if TYPE_CHECKING:
    from scheduled_actions.engine.db.postgresql.pipeline import Pipeline

Ending = Literal["COMMIT", "COMMIT AND CHAIN"]
CLAIM_LOST_MESSAGE = "Paceline: this worker has lost its claim on a job"
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_numbers = count()


@dataclass
class Session:
    """A cluster's own connection, known to reach the server without a pooler between."""

    pipeline: "Pipeline | None" = None
    prepared: set[str] = field(default_factory=set)

    @classmethod
    def of(cls, connection: Any) -> "Session":
        if not (is_psycopg3(connection.connection) and connection.Database.Pipeline.is_supported()):
            return cls()
        from scheduled_actions.engine.db.postgresql.pipeline import Pipeline  # It imports psycopg 3.

        return cls(Pipeline(connection.connection))


def is_psycopg3(driver: Any) -> bool:
    return hasattr(driver, "pgconn")


def on_postgresql() -> bool:
    """Tell an app's store which of its implementations to use."""
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def session() -> Session | None:
    return getattr(connections[DEFAULT_DB_ALIAS], "paceline_session", None)


class Statement:
    """SQL with `%(name)s::type` placeholders. Call it with those names; it returns its rows.

    `by_index` turns table scans off until the transaction ends, so such a statement must not precede user code in one.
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


class PinForOne:
    """Planner settings for one statement, which may then precede user code in its transaction.

    Send `call` just before it, and give it the condition `undone`, which puts the settings back once it is planned.
    """

    def __init__(self, settings: Mapping[str, str]) -> None:
        kept = [f"set_config('paceline.{name}', current_setting('{name}'), true)" for name in settings]
        self.call = Statement("pin_for_one", f"SELECT {', '.join(kept)}, {_setting(settings)}").given()
        restored = [f"set_config('{name}', current_setting('paceline.{name}'), true)" for name in settings]
        self.undone = f"(SELECT {' || '.join(restored)}) IS NOT NULL"


def _setting(settings: Mapping[str, str]) -> str:
    return ", ".join(f"set_config('{name}', '{value}', true)" for name, value in settings.items())


# A queue's size changes faster than its statistics, so a plan made for an empty table must suit a full one too.
ONE_PLAN = {"enable_seqscan": "off", "jit": "off", "plan_cache_mode": "force_generic_plan"}
_BY_INDEX = ONE_PLAN | {"enable_bitmapscan": "off"}
_pin_planner = Statement("pin_planner", f"SELECT {_setting(_BY_INDEX)}").given()
by_index_for_one = PinForOne(_BY_INDEX)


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
    commands = [(statement.name.encode(), [given[name] for name in statement.names]) for statement, given in calls]
    with connection.wrap_database_errors:
        return ours.pipeline.run(commands, ending)


def _prepared_for(calls: Iterable[Call], connection: Any) -> Session | None:
    """Return the connection's session with these statements prepared in it, or None if they cannot be."""
    if not getattr(connection, "paceline_session", None):
        return None
    django_internals.prepare_for_driver(connection)  # A new connection has a new session.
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
                cursor.cursor.execute(with_values(text, values), prepare=False)
        else:
            cursor.execute(text, values)
        if ending:
            return []
        if is_psycopg3(connection.connection):  # psycopg2 is at the last result already.
            for _ in texts[1:]:
                cursor.cursor.nextset()
        rows: list[tuple[Any, ...]] = cursor.cursor.fetchall()
        return rows


def with_values(text: str, values: Sequence[Any]) -> str:
    """Return SQL with its parameters written in as literals."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    return str(connection.ops.compose_sql(text, values))


def run_strictly(*calls: Call, ending: Ending | None = None) -> None:
    """Do as `run` does, and raise `ClaimLost` if a call's `sql.require_claims` fails, which undoes them all."""
    try:
        run(*calls, ending=ending)
    except DataError as error:
        if CLAIM_LOST_MESSAGE in str(error).partition("\n")[0]:  # The later lines may quote the statement.
            raise ClaimLost from None
        raise


def sqlstate(error: BaseException) -> str:
    """Return PostgreSQL's code for one of Django's errors, from either driver, or "" if it has none."""
    return getattr(error.__cause__, "sqlstate", None) or getattr(error.__cause__, "pgcode", None) or ""


def early_commit() -> Ending | None:
    """Return the ending with which the last statement of an `atomic()` can save it a round trip, if that is safe."""
    connection: Any = connections[DEFAULT_DB_ALIAS]
    ours = session()
    if not (ours and ours.pipeline):  # psycopg2 would send a second COMMIT.
        return None
    if django_internals.has_commit_hooks(connection):  # An interrupt just after our COMMIT would lose them.
        return None
    return "COMMIT" if django_internals.commits_on_leaving_block(connection) else None


def array(numbers: Any) -> str:
    """Write integers as an array literal, far faster than the driver adapts a list."""
    return "{" + ",".join(map(str, numbers)) + "}"
