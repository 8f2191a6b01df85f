"""Where SQLite differs from the portable implementation."""

import re
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import Error, connection
from django.db.models import Model

from scheduled_actions.engine.db.portable import Activity, Portable, columns_of
from scheduled_actions.engine.db.rows import Values

# A full disk is also reported as an I/O error, or as a journal that cannot be opened.
TRANSIENT_CODES = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN),
    sqlite3.SQLITE_CORRUPT,  # Until the file is repaired.
}

PROGRESS_EVERY = 1_000_000  # Steps of SQLite's virtual machine: some tens of milliseconds.


class SQLite(Portable):
    has_server = False
    has_one_writer = True

    def _run_insert(self, text: str, parameters: list[Any], count: int) -> list[int]:
        """With one writer the ids follow each other, so this needs no RETURNING, which came only with SQLite 3.35."""
        with connection.cursor() as cursor:
            cursor.execute(text, parameters)
            return list(range(cursor.lastrowid - count + 1, cursor.lastrowid + 1))

    def update(self, model: type[Model], rows: Sequence[Values]) -> None:
        """Run a statement for each row, which costs no round trip here and stays under the limit on parameters."""
        columns = columns_of(model, rows)
        changes = ", ".join(f"{column} = %s" for column in columns)
        values = list(zip(*columns.values(), (row["id"] for row in rows), strict=True))
        with connection.cursor() as cursor:
            cursor.executemany(f"UPDATE {model._meta.db_table} SET {changes} WHERE id = %s", values)

    def is_transient(self, error: Error) -> bool | None:
        if not isinstance(error.__cause__, sqlite3.Error):
            return None
        return getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF in TRANSIENT_CODES

    def is_busy(self, error: BaseException) -> bool:
        return getattr(error.__cause__, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY

    @contextmanager
    def waiting_for_a_writer(self, seconds: float) -> Iterator[None]:
        connection.ensure_connection()
        execute = connection.connection.execute
        (usual,) = execute("PRAGMA busy_timeout").fetchone()
        execute(f"PRAGMA busy_timeout = {min(usual, round(seconds * 1000))}")
        try:
            yield
        finally:
            execute(f"PRAGMA busy_timeout = {usual}")

    def is_missing_table(self, error: Error) -> bool:
        return bool(re.match(r"no such (table|column)|table \S+ has no column", str(error)))

    def open_session(self, connection: Any, tags: list[int]) -> int | None:
        def note_progress() -> None:
            connection.paceline_computed_at = time.monotonic()

        connection.connection.set_progress_handler(note_progress, PROGRESS_EVERY)
        return None

    def activity_of(self, other: Any) -> Activity:
        is_computing = time.monotonic() - getattr(other, "paceline_computed_at", 0) < 1
        return Activity.RUNNING if is_computing else Activity.WAITING
