"""Chooses the implementation for the site's database."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections

from scheduled_actions.engine.db.django_internals import has_commit_hooks
from scheduled_actions.engine.db.mysql import MySQL
from scheduled_actions.engine.db.portable import Portable
from scheduled_actions.engine.db.postgresql.backend import PostgreSQL
from scheduled_actions.engine.db.sqlite import SQLite

BACKENDS = {"mysql": MySQL(), "postgresql": PostgreSQL(), "sqlite": SQLite()}


@cache
def backend() -> Portable:
    """Return the implementation for the default database, which is the only one that the engine uses."""
    return backend_of(connections[DEFAULT_DB_ALIAS])


def backend_of(connection: Any) -> Portable:
    """Return the implementation for any connection, since Django migrates and checks models against each."""
    return BACKENDS.get(connection.vendor) or Portable()


def transaction() -> AbstractContextManager[None]:
    """Join the caller's transaction, or open a short one that a frozen process cannot keep open."""
    return backend().transaction()


def is_untouched() -> bool:
    """Say whether the open `atomic()` is known to have nothing to commit or to roll back. Only PostgreSQL can tell."""
    connection = connections[DEFAULT_DB_ALIAS]
    if not backend().chains_transactions or connection.needs_rollback or has_commit_hooks(connection):
        return False
    return connection.connection is not None and not backend().has_begun(connection)


def has_one_writer() -> bool:
    """Say whether the database lets only one transaction write at a time."""
    return backend().has_one_writer
