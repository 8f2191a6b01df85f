"""Transactions, and telling a passing database fault from a lasting one."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from django.db import DEFAULT_DB_ALIAS, Error, InterfaceError, OperationalError, connection, connections
from django.db.transaction import atomic

from scheduled_actions.engine import sql
from scheduled_actions.engine.statements import sqlstate

PASSING_SQLSTATES = ("08", "25006", "25P03", "26000", "40", "53", "55P03", "57P")
PASSING_MYSQL_CODES = {1020, 1040, 1053, 1205, 1213, 1290, 1317, 1927, 2002, 2003, 2006, 2013, 2026, 4031}


def is_passing(error: BaseException) -> bool:
    """Say whether this is a deadlock, a lock timeout or a lost connection, so that another try may work."""
    if not isinstance(error, Error):
        return False
    cause = error.__cause__
    if isinstance(cause, sqlite3.Error):
        return getattr(cause, "sqlite_errorcode", 0) & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    if error.args and isinstance(error.args[0], int) and error.args[0]:
        return error.args[0] in PASSING_MYSQL_CODES
    if state := sqlstate(error):
        return state.startswith(PASSING_SQLSTATES)
    return isinstance(error, OperationalError | InterfaceError)


def is_deadlock(error: BaseException) -> bool:
    return isinstance(error, Error) and (error.args[:1] == (1213,) or sqlstate(error) == "40P01")


@contextmanager
def transaction() -> Iterator[None]:
    """Join the caller's transaction, or open a short one that a frozen process cannot keep open."""
    outermost = not connection.in_atomic_block
    with atomic(savepoint=False):
        if outermost:
            sql.bound_transaction()
        yield


@contextmanager
def bounded_session() -> Iterator[None]:
    """Have MySQL drop this connection, and so its locks, if its process freezes inside the block."""
    sql.bound_session()
    try:
        yield
    finally:
        with suppress(Error):
            sql.free_session()


def discard_connection() -> None:
    """Start this thread afresh, whatever state an error or an interrupt left its connection in."""
    broken = connections[DEFAULT_DB_ALIAS]
    del connections[DEFAULT_DB_ALIAS]
    with suppress(Error):
        broken.close()
