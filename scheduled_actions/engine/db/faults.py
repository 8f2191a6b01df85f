"""Tells a transient database error from a lasting one, and recovers from it."""

import re
from contextlib import suppress

from django.db import DEFAULT_DB_ALIAS, Error, InterfaceError, OperationalError, connections

from scheduled_actions.engine.db.backends import BACKENDS

_NO_SAVEPOINT = re.compile(r"^no such savepoint|^\(1305, .SAVEPOINT")


def is_transient(error: BaseException) -> bool:
    """Say whether the database is at fault for now, as with a deadlock, a lost connection or a full disk."""
    error = _behind_failed_rollback(error)
    if not isinstance(error, Error):
        return False
    # User code may have met it on another of the site's databases, so every implementation is asked.
    for backend in BACKENDS.values():
        if (answer := backend.is_transient(error)) is not None:
            return answer
    return isinstance(error, OperationalError | InterfaceError)


def is_deadlock(error: BaseException) -> bool:
    error = _behind_failed_rollback(error)
    return isinstance(error, Error) and any(backend.is_deadlock(error) for backend in BACKENDS.values())


def is_missing_table(error: BaseException) -> bool:
    """Say whether a table or a column does not exist, as before `migrate` has been run."""
    return isinstance(error, Error) and any(backend.is_missing_table(error) for backend in BACKENDS.values())


def _behind_failed_rollback(error: BaseException) -> BaseException:
    """Return the error that made a nested `atomic()` roll back, if this one only says that its savepoint was gone.

    SQLite on a full disk, and MySQL on a deadlock, undo the whole transaction by themselves.
    """
    if isinstance(error, OperationalError) and _NO_SAVEPOINT.search(str(error)) and error.__cause__:
        return error.__cause__.__context__ or error
    return error


def discard_connection() -> None:
    """Start this thread afresh, whatever state an error or an interrupt left its connection in."""
    broken = connections[DEFAULT_DB_ALIAS]
    del connections[DEFAULT_DB_ALIAS]
    with suppress(Error):
        broken.close()
