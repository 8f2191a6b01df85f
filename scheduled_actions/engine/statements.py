"""Runs hand-written SQL on PostgreSQL, prepared once per connection where that is safe."""

import re
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

# A queue's size changes faster than its statistics, so a plan made for an empty table must suit a full one too.
BY_INDEX = (
    "SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),"
    " set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true);"
)
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")
_numbers = count()


@dataclass
class Session:
    """A cluster's own connection, known to reach the server without a pooler between."""

    id: int
    prepares: bool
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
        self.name = f"paceline_{name}_{next(_numbers)}"
        self.prefix = BY_INDEX if by_index else ""
        self.text = self.prefix + text
        names = list(dict.fromkeys(_PLACEHOLDER.findall(text)))
        numbered = _PLACEHOLDER.sub(lambda match: f"${names.index(match[1]) + 1}", text)
        arguments = f"({', '.join(f'%({name})s' for name in names)})" if names else ""
        self.prepare = f"PREPARE {self.name} AS {numbered}"
        self.execute = f"{self.prefix}EXECUTE {self.name}{arguments}"

    def __call__(self, **values: Any) -> list[tuple[Any, ...]]:
        connection: Any = connections[DEFAULT_DB_ALIAS]
        with connection.cursor() as cursor:
            ours = getattr(connection, "paceline_session", None)
            if ours and ours.prepares:
                if self.name not in ours.prepared:
                    cursor.execute(self.prepare)
                    ours.prepared.add(self.name)
                cursor.execute(self.execute, values)
            elif connection.features.uses_server_side_binding:
                cursor.execute(connection.ops.compose_sql(self.text, values))
            else:
                cursor.execute(self.text, values)
            if self.prefix and hasattr(cursor, "pgresult"):  # psycopg2 is at the last result already.
                cursor.cursor.nextset()
            rows: list[tuple[Any, ...]] = cursor.cursor.fetchall()
            return rows


def array(numbers: Any) -> str:
    """Write integers as an array literal, far faster than the driver adapts a list."""
    return "{" + ",".join(map(str, numbers)) + "}"
