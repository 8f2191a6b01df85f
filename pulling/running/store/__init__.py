"""The parts of the pull lane's database work that differ between databases."""

from functools import cache

from pulling.running.store.portable import ANY_PRIORITY, NO_PRIORITY, PortableStore, Wanted
from pulling.running.store.postgresql import PostgreSQLStore
from scheduled_actions.engine.db.postgresql.statements import on_postgresql

__all__ = ["ANY_PRIORITY", "NO_PRIORITY", "Wanted", "store"]


@cache
def store() -> PortableStore:
    return PostgreSQLStore() if on_postgresql() else PortableStore()
