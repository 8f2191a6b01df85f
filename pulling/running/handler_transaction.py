"""The transaction around a handler, which knows whether the handler used it."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, connections
from django.db.transaction import Atomic, atomic

from scheduled_actions.engine import db


class HandlerTransaction:
    """An `atomic()` that one thread enters again for each handler.

    Where the database can chain transactions, Django's block stays open from one handler to the next for as long as it
    holds no uncommitted work. That saves up to two round trips a pull: a handler that makes no query sends neither
    BEGIN nor COMMIT, and for one that does, the statement that records its pull also commits and begins anew.
    """

    def __init__(self) -> None:
        self._block: Atomic | None = None
        self._connection: Any = None
        self._may_stay_open = self._queried = self._committed = self._ends_unused = False

    def __enter__(self) -> Any:
        if self._block is None:
            self._connection = connections[DEFAULT_DB_ALIAS]
            self._may_stay_open = db.backend().chains_transactions and not self._connection.in_atomic_block
            block = atomic()
            block.__enter__()
            self._block = block
            self._connection.execute_wrappers.append(self._note_query)
        self._queried = self._committed = self._ends_unused = False
        return self._connection

    def __exit__(self, *error: Any) -> None:
        if error[0] or not (self._committed or (self._may_stay_open and self._ends_unused)):
            self.close(*error)

    @property
    def is_open(self) -> bool:
        return self._block is not None

    def ends_unused(self) -> bool:
        """Say, once the handler has returned, whether there is nothing to commit or to roll back."""
        connection = self._connection
        is_used = self._queried or db.has_commit_hooks(connection) or connection.needs_rollback
        self._ends_unused = not (is_used or db.backend().has_begun(connection))
        return self._ends_unused

    def commit_by_last_statement(self) -> bool:
        """Say whether the caller's last statement is to commit and begin anew. If so, it must."""
        # Django runs `on_commit` hooks only when its own block ends.
        self._committed = self._may_stay_open and self._queried and not db.has_commit_hooks(self._connection)
        return self._committed

    def close_on_server(self) -> None:
        """Leave no transaction open on the server. Call it before the thread waits."""
        if self._committed:
            self.close()

    def close(self, kind: Any = None, error: Any = None, traceback: Any = None) -> None:
        block, self._block = self._block, None
        holds_nothing, self._committed = self._committed and kind is None, False
        if block is not None:
            self._connection.execute_wrappers.remove(self._note_query)
            with suppress(Error) if holds_nothing else nullcontext():
                block.__exit__(kind, error, traceback)

    def _note_query(self, execute: Callable[..., Any], *arguments: Any) -> Any:
        self._queried = True
        return execute(*arguments)
