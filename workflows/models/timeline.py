from django.db import models

from scheduled_actions.engine import ExactJSONField, Row, storable
from workflows.events import Event


class TimelineEntry(Row):
    """One try of a step, with the event that it got, or what an operator did. A unit keeps its latest."""

    KEPT = 200

    class Outcome(models.TextChoices):
        PAUSED = "paused"
        COMPLETED = "completed"
        RETRYING = "retrying", "Failed, to be tried again"
        FAILED = "failed"
        CANCELLED = "cancelled"
        RETRIED = "retried"
        RESTARTED = "restarted"

    unit = models.ForeignKey("WorkUnit", models.CASCADE, related_name="timeline", db_constraint=False, db_index=False)
    version = models.BigIntegerField(db_column="turn")  # The unit's, after this change.
    step = models.CharField(max_length=storable.NAME_LENGTH)
    outcome = models.CharField(max_length=10, choices=Outcome)
    received = ExactJSONField(null=True, help_text="See `event`. It may hold secrets: mask it for show.")
    error = models.TextField(default="")
    at = models.DateTimeField()
    seconds = models.FloatField(null=True, help_text="How long the step ran.")

    class Meta(Row.Meta):
        verbose_name_plural = "timeline entries"
        default_permissions = ()
        ordering = ["version"]
        indexes = [models.Index(fields=["unit", "version"], name="paceline_timeline_of")]

    def __str__(self) -> str:
        return f"{self.step}: {self.outcome}"

    @property
    def event(self) -> Event | None:
        return self.received and Event.from_stored(self.received)
