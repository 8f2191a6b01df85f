"""The reads and writes of this app's hot paths. Nothing outside this package asks which database is in use."""

from scheduled_actions.engine.db.postgresql.statements import on_postgresql
from workflows.store.interface import Store
from workflows.store.portable import PortableStore
from workflows.store.postgresql import PostgreSQLStore
from workflows.store.writes import Writes, Written

__all__ = ["Writes", "Written", "store"]

store: Store = PostgreSQLStore() if on_postgresql() else PortableStore()
