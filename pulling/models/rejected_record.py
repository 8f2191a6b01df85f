import json
from typing import Any

from django.db import models

from scheduled_actions.engine import Row


class RejectedRecord(Row):
    """A record that a run could not store. The row goes when `retry` has written it."""

    run = models.ForeignKey("pulling.SyncRun", models.DO_NOTHING, related_name="+", db_constraint=False)
    text = models.TextField(help_text="The record as JSON. It may hold secrets: mask it for show.")
    digest = models.BigIntegerField(help_text="Of the text.")
    cause = models.TextField()
    scope = models.BigIntegerField(help_text="A digest of its table and scope.")
    key = models.BigIntegerField(null=True, help_text="A digest of its key, or null if that could not be read.")
    superseded = models.BooleanField(default=False, help_text="It is out of date, so a retry leaves it out.")

    class Meta(Row.Meta):
        default_permissions = ("view",)
        indexes = [models.Index(fields=["scope", "key"], name="paceline_rejected_key")]

    def __str__(self) -> str:
        return f"Rejected record #{self.pk}"

    @property
    def record(self) -> Any:
        return json.loads(self.text)
