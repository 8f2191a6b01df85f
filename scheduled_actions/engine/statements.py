"""Runs hand-written SQL on PostgreSQL: prepared where that is safe, and several statements to a round trip."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, DataError, connections

from scheduled_actions.engine.errors import ClaimLost

# A queue's size changes faster than its statistics, so a plan made for an empty table must suit a full one too.
BY_INDEX = "SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"
PLAN_ONCE = "SET LOCAL plan_cache_mode = force_generic_plan"
DIVISION_BY_ZERO = "22012"
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_numbers = count()


@dataclass
class Session:
    """A cluster's own connection, known to reach the server without a pooler between."""

    id: int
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


def run(*calls: Call, chain: bool = False) -> list[tuple[Any, ...]]:
    """Make calls in one round trip, and return the last one's rows. Under autocommit they are one transaction.

    With `chain`, the same trip commits the open transaction and begins another, and no rows come back.
    """
    connection: Any = connections[DEFAULT_DB_ALIAS]
    with connection.cursor() as cursor:
        ours, raw = getattr(connection, "paceline_session", None), connection.connection
        # When psycopg prepares statements of its own, it deallocates ours with them at every rollback.
        prepares = ours is not None and getattr(raw, "prepare_threshold", None) is None
        texts, values = [], []
        for statement, given in calls:
            if ours and prepares and statement.name not in ours.prepared:
                cursor.execute(statement.prepare)
                ours.prepared.add(statement.name)
            texts.append(statement.execute if prepares else statement.text)
            values += [given[name] for name in (statement.names if prepares else statement.uses)]
        if any(call.statement.by_index for call in calls):
            texts[:0] = BY_INDEX, PLAN_ONCE
        text = "; ".join([*texts, "COMMIT AND CHAIN"] if chain else texts)
        if connection.features.uses_server_side_binding:
            with connection.wrap_database_errors:  # Several statements cannot be prepared as one.
                cursor.cursor.execute(connection.ops.compose_sql(text, values), prepare=False)
        else:
            cursor.execute(text, values)
        if chain:
            return []
        if hasattr(raw, "pgconn"):  # psycopg2 is at the last result already.
            cursor.cursor.set_result(-1)
        rows: list[tuple[Any, ...]] = cursor.cursor.fetchall()
        return rows


def run_strictly(*calls: Call, chain: bool = False) -> None:
    """Run calls that divide by zero, and so undo each other, if a claim is lost; then raise `ClaimLost`."""
    try:
        run(*calls, chain=chain)
    except DataError as error:
        if getattr(error.__cause__, "sqlstate", getattr(error.__cause__, "pgcode", None)) == DIVISION_BY_ZERO:
            raise ClaimLost from None
        raise


@contextmanager
def in_place_of_the_transaction() -> Iterator[None]:
    """Let the last statement of a transaction that has sent nothing else commit by itself, with no BEGIN or COMMIT."""
    raw: Any = connections[DEFAULT_DB_ALIAS].connection
    if not hasattr(raw, "pgconn") or raw.pgconn.transaction_status or raw.autocommit:
        yield
        return
    raw.autocommit = True
    try:
        yield
    finally:
        if not raw.pgconn.transaction_status:  # Otherwise the connection is broken, and is about to be dropped.
            raw.autocommit = False


def array(numbers: Any) -> str:
    """Write integers as an array literal, far faster than the driver adapts a list."""
    return "{" + ",".join(map(str, numbers)) + "}"
