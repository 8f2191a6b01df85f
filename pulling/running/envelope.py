"""The transaction around a handler, which knows whether the handler used it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.transaction import Atomic, atomic


class Envelope:
    """A reusable `atomic()` for one thread.

    On PostgreSQL it stays open from one handler to the next while it holds nothing, which saves up to two round trips
    a pull: no BEGIN is sent before a first query, and a handler's fence can carry its COMMIT and the next BEGIN.
    """

    def __init__(self, *, lazy: bool) -> None:
        self._lazy = lazy
        self._atomic: Atomic | None = None
        self._connection: Any = None
        self._queried = self._chained = False

    def __enter__(self) -> None:
        if self._atomic is None:
            block = atomic()
            block.__enter__()
            self._atomic, self._connection = block, connections[DEFAULT_DB_ALIAS]
            self._connection.execute_wrappers.append(self._notice)
        self._queried = self._chained = False

    def __exit__(self, *error: Any) -> None:
        if error[0] or not (self._chained or (self._on_postgresql and not self.touched)):
            self.close(*error)

    @property
    def is_open(self) -> bool:
        return self._atomic is not None

    @property
    def touched(self) -> bool:
        connection = self._connection
        if not self._lazy or self._queried or connection.run_on_commit or connection.needs_rollback:
            return True
        # COPY, and a driver's own cursor, pass no wrapper.
        return self._on_postgresql and bool(connection.connection.info.transaction_status)

    def chain(self) -> bool:
        """Say whether the caller's last statement is to commit and begin anew, in place of leaving the envelope."""
        self._chained = self._lazy and self._on_postgresql and self._queried and not self._connection.run_on_commit
        return self._chained

    def rest(self) -> None:
        """Leave no transaction open on the server while the thread waits."""
        if self._chained:
            self.close()

    def close(self, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
        block, self._atomic = self._atomic, None
        if block is not None:
            self._connection.execute_wrappers.remove(self._notice)
            # A transaction that was just chained holds nothing, so its failure to end loses nothing.
            with suppress(*[Error] * (self._chained and kind is None)):
                block.__exit__(kind, error, traceback)
        self._chained = False

    @property
    def _on_postgresql(self) -> bool:
        return bool(self._connection.vendor == "postgresql")

    def _notice(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self._queried = True
        return execute(*arguments)
