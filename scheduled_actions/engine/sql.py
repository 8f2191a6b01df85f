"""What the first migration imports from this path."""

from scheduled_actions.engine.db.postgresql.sql import vacuum_often

__all__ = ["vacuum_often"]
