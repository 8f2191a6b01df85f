import json
from typing import ClassVar

from django.db import models

from pulling.feed import feeds
from pulling.receipt import Receipt
from pulling.request import Request
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet, Row
from scheduled_actions.engine.storable import PATH_LENGTH


class PullQuerySet(PrimaryQuerySet["Pull"]):
    def retry(self) -> int:
        """Queue again those that did not succeed, and return how many. Their rows stay as they are."""
        return sum(pull.retry() is not None for pull in self.exclude(payload="").iterator())


class Pull(Row):
    """A pull that has ended. Twins that shared a request share a row."""

    class Status(models.TextChoices):
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        EXPIRED = "expired"

    job_id = models.BigIntegerField(help_text="The id that it had in the queue.")
    due_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    tries = models.BigIntegerField(default=1)
    size = models.BigIntegerField(null=True, help_text="The body's bytes, after decompression.")
    elapsed = models.FloatField(null=True, help_text="The seconds that the last exchange took.")
    duplicates = models.IntegerField(default=0)
    http_status = models.SmallIntegerField("HTTP status", null=True)
    status = models.CharField(max_length=10, choices=Status)
    feed = ExactCharField(max_length=PATH_LENGTH)
    method = models.CharField(max_length=20, default="GET")
    url = models.TextField("URL", help_text="With secrets masked, or the request's `log_url`.")
    error = models.TextField(default="")
    payload = models.TextField(
        default="", help_text="The request, kept for a retry. It may hold secrets: never show it."
    )

    objects: ClassVar[PullQuerySet] = PullQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [("retry_pull", "Can retry pull")]
        get_latest_by = "id"
        indexes = [
            models.Index(fields=["status", "ended_at"], name="paceline_pull_age"),
            models.Index(fields=["feed", "id"], name="paceline_pull_feed"),
        ]

    def __str__(self) -> str:
        return f"{self.method} {self.url}"

    def retry(self) -> Receipt | None:
        """Queue the same request again. Return None if it succeeded, was a poll's, or its feed is gone."""
        if not self.payload or not (feed := feeds.find(self.feed)):
            return None
        stored = json.loads(self.payload)
        stored.pop("expires", None)
        return feed.pull(Request.from_stored(stored))
