from django.db import models

from scheduled_actions.engine import ExactCharField, Row, SparseIndex, storable


class SyncState(Row):
    """What the runs of one sync, account and set of keywords share. They take turns under its lock."""

    sync = ExactCharField(max_length=storable.PATH_LENGTH)
    account = ExactCharField(max_length=storable.NAME_LENGTH, default="", help_text="Empty for none.")
    name = ExactCharField(max_length=storable.NAME_LENGTH, help_text="The keywords, as text.")
    bookmark = models.TextField(default="", help_text="A time, or an encrypted token. Empty until a run completes.")
    full_at = models.DateTimeField(null=True, help_text="When the last full run that completed began.")
    server = models.BigIntegerField(default=0, help_text="Goes up when the account gets a new base_url.")
    noted_by = models.BigIntegerField(null=True, help_text="The run that its unseen rows were noted by.")
    failed_run = models.BigIntegerField(null=True, help_text="Its latest run, if that failed.")

    class Meta(Row.Meta):
        default_permissions = ()
        indexes = [SparseIndex(fields=["failed_run"], name="paceline_sync_failed")]
        constraints = [models.UniqueConstraint(fields=["account", "sync", "name"], name="paceline_sync_state")]

    def __str__(self) -> str:
        return f"{self.sync} {self.name}"
