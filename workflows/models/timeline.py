from django.db import models

from scheduled_actions.engine.schema import Row
from scheduled_actions.engine.storable import NAME_LENGTH
from workflows.events import Event


class TimelineEntry(Row):
    """One try of a step, with the event that it got, or an operator's cancel or retry. A unit keeps its latest."""

    KEPT = 200

    class Outcome(models.TextChoices):
        PAUSED = "paused"
        COMPLETED = "completed"
        RETRYING = "retrying", "Failed, to be tried again"
        FAILED = "failed"
        CANCELLED = "cancelled"
        RETRIED = "retried"

    unit = models.ForeignKey("WorkUnit", models.CASCADE, related_name="timeline", db_constraint=False, db_index=False)
    turn = models.BigIntegerField()
    step = models.CharField(max_length=NAME_LENGTH)
    outcome = models.CharField(max_length=10, choices=Outcome)
    received = models.JSONField(null=True, help_text="See `event`. It may hold secrets: mask it for show.")
    error = models.TextField(default="")
    at = models.DateTimeField()
    seconds = models.FloatField(null=True, help_text="How long the step ran.")

    class Meta(Row.Meta):
        verbose_name_plural = "timeline entries"
        default_permissions = ()
        ordering = ["turn"]
        indexes = [models.Index(fields=["unit", "turn"], name="paceline_timeline_of")]

    def __str__(self) -> str:
        return f"{self.step}: {self.outcome}"

    @property
    def event(self) -> Event | None:
        return self.received and Event.from_stored(self.received)
