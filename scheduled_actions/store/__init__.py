"""The queries of actions and tasks that differ between databases."""

from scheduled_actions.engine.db.postgresql.statements import on_postgresql
from scheduled_actions.store.interface import Claim, Completion, NewTasks, Store
from scheduled_actions.store.portable import PortableStore
from scheduled_actions.store.postgresql import PostgreSQLStore

__all__ = ["Claim", "Completion", "NewTasks", "store"]

store: Store = PostgreSQLStore() if on_postgresql() else PortableStore()
