from typing import Any, ClassVar

from django.db import models

from scheduled_actions.engine import (
    ExactCharField,
    ExactJSONField,
    PrimaryQuerySet,
    Row,
    SparseIndex,
    bulk,
    clock,
    storable,
)
from workflows.events import Stored, channel


class QueuedEventQuerySet(PrimaryQuerySet["QueuedEvent"]):
    def discard(self) -> int:
        """Remove these events for good, and return how many there were. Their ids still count as seen."""
        return bulk.delete(self.order_by())


class QueuedEvent(Row):
    """A triggered event that no unit has taken yet."""

    type = ExactCharField(max_length=storable.NAME_LENGTH)
    key = ExactCharField(max_length=storable.NAME_LENGTH, null=True)
    data = ExactJSONField(null=True, help_text="It may hold secrets: mask it for show.")
    event_id = ExactCharField(max_length=storable.NAME_LENGTH, null=True, help_text="The `id` given to `trigger`.")
    sent_at = models.DateTimeField()
    sent_by = models.TextField(db_default="", default="", help_text="Who sent it, if that was done by hand.")
    expires_at = models.DateTimeField(null=True)
    channel = models.BigIntegerField()
    number = models.BigIntegerField(help_text="Its place in the order of sending.")
    context = models.TextField(default="", help_text="The sender's log context.")

    objects: ClassVar[QueuedEventQuerySet] = QueuedEventQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [("send_queuedevent", "Can send event"), ("discard_queuedevent", "Can discard queued event")]
        indexes = [
            models.Index(fields=["channel", "number"], name="paceline_event_order"),
            SparseIndex(fields=["expires_at"], name="paceline_event_expiry"),
            SparseIndex(fields=["event_id"], name="paceline_event_queued_id"),
        ]

    def __str__(self) -> str:
        return self.type if self.key is None else f"{self.type} ({self.key})"

    def discard(self) -> bool:
        """Return False if it has been taken or has expired meanwhile."""
        return QueuedEvent.objects.filter(pk=self.pk).discard() > 0

    def stored(self) -> Stored:
        return {
            "type": self.type,
            "key": self.key,
            "data": self.data,
            "id": self.event_id,
            "at": self.sent_at.timestamp(),
            "until": self.expires_at and self.expires_at.timestamp(),
            "number": self.number,
            "context": self.context,
        } | ({"by": self.sent_by} if self.sent_by else {})

    @staticmethod
    def row_of(event: Stored) -> dict[str, Any]:
        """The reverse of `stored`."""
        return {
            "type": event["type"],
            "key": event["key"],
            "data": event["data"],
            "event_id": event["id"],
            "sent_at": clock.at(event["at"]),
            "sent_by": event.get("by", ""),
            "expires_at": event["until"] and clock.at(event["until"]),
            "channel": channel(event["type"], event["key"]),
            "number": event["number"],
            "context": event["context"],
        }
