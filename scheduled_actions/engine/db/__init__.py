"""What the engine and the apps need from the database. `portable.Portable` lists what differs between databases."""

from scheduled_actions.engine.db.backends import backend, has_one_writer, is_untouched, transaction
from scheduled_actions.engine.db.django_internals import has_commit_hooks
from scheduled_actions.engine.db.faults import discard_connection, is_deadlock, is_missing_table, is_transient
from scheduled_actions.engine.db.queries import built_once
from scheduled_actions.engine.db.rows import from_the_driver
from scheduled_actions.engine.db.sessions import bounded_session

__all__ = [
    "backend",
    "bounded_session",
    "built_once",
    "discard_connection",
    "from_the_driver",
    "has_commit_hooks",
    "has_one_writer",
    "is_deadlock",
    "is_missing_table",
    "is_transient",
    "is_untouched",
    "transaction",
]
