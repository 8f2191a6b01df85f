"""The parts of a sync's database work that differ between databases."""

from functools import cache

from pulling.syncs.store.portable import PortableStore
from pulling.syncs.store.postgresql import PostgreSQLStore
from scheduled_actions.engine.db.postgresql.statements import on_postgresql

__all__ = ["store"]


@cache
def store() -> PortableStore:
    return PostgreSQLStore() if on_postgresql() else PortableStore()
