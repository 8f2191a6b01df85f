"""Tells from a thread's stack whether it is inside a call to the database.

Django's `execute_wrapper` would cost time in every query, and sees neither commits nor connecting.
"""

from types import FrameType
from typing import Any, NamedTuple

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.utils import CursorWrapper
from django.db.utils import DatabaseErrorWrapper

# Prefixes of module names.
DATABASE_LAYER = (
    "django.db.backends.",
    "django.db.utils",
    "scheduled_actions.engine.db.mysql",
    "scheduled_actions.engine.db.postgresql.",
    "scheduled_actions.engine.db.sessions",
)
DRIVERS = ("psycopg", "MySQLdb", "pymysql", "selectors", "socket", "ssl")


class DatabaseCall(NamedTuple):
    frame: FrameType  # The same object for as long as the call lasts.
    connection: Any


def call_at(frame: FrameType | None) -> DatabaseCall | None:
    """Return the call that a thread with this innermost frame is making, if it is making one."""
    while frame and (module := str(frame.f_globals.get("__name__"))).startswith(DATABASE_LAYER + DRIVERS):
        if module.startswith(DATABASE_LAYER):
            for value in list(frame.f_locals.values()):
                if connection := _connection_of(value):
                    return DatabaseCall(frame, connection)
        frame = frame.f_back
    return None


def _connection_of(value: Any) -> Any:
    kind = type(value)  # `isinstance` would evaluate a lazy object, and so run user code on this thread.
    # Its thread may be in the middle of making a wrapper, which then lacks the attribute.
    if issubclass(kind, CursorWrapper):
        return vars(value).get("db")
    if issubclass(kind, DatabaseErrorWrapper):
        return vars(value).get("wrapper")
    return value if issubclass(kind, BaseDatabaseWrapper) else None
