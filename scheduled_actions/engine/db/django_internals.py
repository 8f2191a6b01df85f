"""The private parts of Django's database layer that Paceline relies on. Each has a test of its own.

There is one more: `schema.PrimaryQuerySet` overrides `_fetch_all`.
"""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import DEFAULT_DB_ALIAS
from django.db.models import QuerySet


def has_commit_hooks(connection: Any) -> bool:
    """Say whether `on_commit` was called in the connection's open transaction."""
    return bool(connection.run_on_commit)


def wrap_commit_hooks(connection: Any, wrap: Callable[[Any], Callable[[], None]], first: int) -> None:
    """Replace each hook that `on_commit` was given, from the one numbered `first` on, with `wrap(hook)`."""
    if hooks := connection.run_on_commit:
        hooks[first:] = [(savepoints, wrap(hook), robust) for savepoints, hook, robust in hooks[first:]]


def count_commit_hooks(connection: Any) -> int:
    return len(connection.run_on_commit)


def is_recent_commit_hook(connection: Any, hook: Callable[[], None]) -> bool:
    """Say whether this is one of the last hooks given to `on_commit`. A long transaction may have thousands."""
    return any(callback is hook for _, callback, _ in connection.run_on_commit[-8:])


def commits_on_leaving_block(connection: Any) -> bool:
    """Say whether the innermost `atomic()` is the one that will commit."""
    return len(connection.atomic_blocks) == 1 and bool(connection.commit_on_exit)


def prepare_for_driver(connection: Any) -> None:
    """Do what Django does before a query, for one that goes straight to the driver: reconnect, or refuse it."""
    connection.close_if_health_check_failed()
    connection.ensure_connection()
    connection.validate_no_broken_transaction()


def delete_without_signals(rows: QuerySet[Any]) -> int:
    """Delete with one statement, which neither sends signals nor cascades."""
    return rows._raw_delete(DEFAULT_DB_ALIAS) or 0


def alias_given_to(rows: QuerySet[Any]) -> str | None:
    """Return the alias that was passed to `using()`, if any was."""
    alias: str | None = rows._db  # type: ignore[attr-defined]
    return alias


def sql_of(rows: QuerySet[Any]) -> tuple[str, tuple[Any, ...]] | None:
    """Return a query's text and parameters, or None if Django can tell that it would find nothing."""
    try:
        return rows.query.sql_with_params()
    except EmptyResultSet:
        return None
