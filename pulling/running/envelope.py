"""The transaction around a handler, which knows whether the handler used it."""

from collections.abc import Callable
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import Atomic, atomic


class Envelope:
    """A reusable `atomic()` for one thread.

    On PostgreSQL it stays open from one handler to the next until one touches the database: no BEGIN has been sent
    until then, and entering and leaving would cost a fifth of the whole pull.
    """

    def __init__(self, *, lazy: bool) -> None:
        self._lazy = lazy
        self._atomic: Atomic | None = None
        self._connection: Any = None
        self._queried = False

    def __enter__(self) -> None:
        if self._atomic is None:
            block = atomic()
            block.__enter__()
            self._atomic, self._connection, self._queried = block, connections[DEFAULT_DB_ALIAS], False
            self._connection.execute_wrappers.append(self._notice)

    def __exit__(self, *error: Any) -> None:
        if error[0] or self.touched or self._connection.vendor != "postgresql":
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
        return connection.vendor == "postgresql" and bool(connection.connection.info.transaction_status)

    def close(self, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
        block, self._atomic = self._atomic, None
        if block is not None:
            self._connection.execute_wrappers.remove(self._notice)
            block.__exit__(kind, error, traceback)

    def _notice(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self._queried = True
        return execute(*arguments)
