"""The tables that only matching uses."""

from django.db import models

from scheduled_actions.engine import ExactCharField, Row, storable


class Wait(Row):
    """Finds a paused unit by a channel that it waits on: the digest of an event's type and key."""

    unit = models.ForeignKey("WorkUnit", models.CASCADE, related_name="+", db_constraint=False)
    version = models.BigIntegerField(db_column="turn")  # The unit's, which tells this pause from its later ones.
    channel = models.BigIntegerField()

    class Meta(Row.Meta):
        default_permissions = ()
        indexes = [models.Index(fields=["channel", "unit"], name="paceline_wait_channel")]

    def __str__(self) -> str:
        return f"Wait of unit #{self.unit_id}"


class EventId(Row):
    """An event's `id` that has counted."""

    value = ExactCharField(max_length=storable.NAME_LENGTH)
    seen_at = models.DateTimeField(db_index=True)

    class Meta(Row.Meta):
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["value"], name="paceline_event_id")]

    def __str__(self) -> str:
        return self.value


class MatchingLock(Row):
    """Its one row is locked by the worker that is matching, where the database has no advisory locks."""

    class Meta(Row.Meta):
        db_table = "workflows_gate"
        default_permissions = ()

    def __str__(self) -> str:
        return "Matching lock"
