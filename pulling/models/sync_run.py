from typing import ClassVar

from django.db import models

from pulling.feed import feeds
from pulling.models.rejected_record import RejectedRecord
from scheduled_actions.engine import (
    Ending,
    ExactCharField,
    ExactJSONField,
    PrimaryQuerySet,
    Ref,
    Row,
    SparseIndex,
    storable,
)

LANE = "syncs"
REF = "syncrun"
PAGE_REF = "syncpage"


class SyncRunQuerySet(PrimaryQuerySet["SyncRun"]):
    """Each verb returns the number of runs that it acted on."""

    def going(self) -> "SyncRunQuerySet":
        return self.filter(status__in=SyncRun.GOING)

    def cancel(self) -> int:
        return sum(run.cancel() for run in self.going().order_by("pk").in_pages())

    def retry(self) -> int:
        return sum(run.retry() for run in self.exclude(status__in=SyncRun.GOING).order_by("pk").in_pages())

    def force(self) -> int:
        """Force those that found too many rows missing, once for each sync, account and set of keywords."""
        from pulling.syncs import turns

        return sum(bool(turns.force_once(run)) for run in self.filter(needs_force=True).order_by("pk").in_pages())


class SyncRun(Row):
    """One call of a sync's `run`, from its start to its end."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Stage(models.TextChoices):
        NEW = "new", "Not begun"
        READING = "reading", "Reading pages"
        REREADING = "rereading", "Reading the pages again, since rows are missing"
        REMOVING = "removing", "Removing missing rows"
        DONE = "done"

    GOING = (Status.QUEUED, Status.RUNNING)
    COUNTS = ("pages", "created", "updated", "unchanged", "removed", "rejected")

    sync = ExactCharField(max_length=storable.PATH_LENGTH)
    account = ExactCharField(max_length=storable.NAME_LENGTH, null=True)
    keywords = ExactJSONField(default=dict)
    name = ExactCharField(max_length=storable.NAME_LENGTH, help_text="The keywords, as text.")
    full = models.BooleanField(default=False, help_text="Asked for, or found to be needed when it began.")
    full_every = models.FloatField(null=True, help_text="It is full if none has been for so many seconds.")
    forced = models.BooleanField(default=False, help_text="It removes missing rows, however many.")
    priority = models.BigIntegerField(null=True, help_text="Of its pages. Null for the sync's own.")
    merged_into = models.BigIntegerField(null=True, help_text="The run that does its work, and has the live counts.")
    batch = models.BigIntegerField(null=True, help_text="The `Job.batch` for what its code asks for.")
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED.value)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.NEW.value)
    pages = models.BigIntegerField(default=0)
    created = models.BigIntegerField(default=0)
    updated = models.BigIntegerField(default=0)
    unchanged = models.BigIntegerField(default=0)
    removed = models.BigIntegerField(default=0)
    rejected = models.BigIntegerField(default=0)
    error = models.TextField(default="")
    needs_force = models.BooleanField(default=False, help_text="It found too many rows missing, and is not forced yet.")
    progress = models.TextField(default="", help_text="Where it has got to. It may hold secrets: never show it.")
    due_at = models.DateTimeField()
    is_delayed = models.BooleanField(default=False, help_text="It was given a delay, which is not known to be over.")
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    objects: ClassVar[SyncRunQuerySet] = SyncRunQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [
            ("cancel_syncrun", "Can cancel sync run"),
            ("retry_syncrun", "Can retry sync run"),
            ("force_syncrun", "Can force sync run to remove rows"),
        ]
        indexes = [
            models.Index(fields=["status", "account", "sync", "name"], name="paceline_run_turn"),
            SparseIndex(fields=["merged_into"], name="paceline_run_merged"),
            SparseIndex(fields=["ended_at"], name="paceline_run_age"),
        ]

    def __str__(self) -> str:
        return f"Run #{self.pk} of {self.sync}"

    @property
    def job_ref(self) -> str:
        return str(Ref(REF, self.pk))

    @property
    def page_ref(self) -> str:
        """The `Job.ref` of the page that it waits for. The count tells that from an earlier page's."""
        return f"{Ref(PAGE_REF, self.pk)}/{self.pages}"

    @property
    def sync_names(self) -> list[str]:
        """The present and former names of its sync."""
        return feeds.names(feeds.present_name(self.sync))

    @property
    def counts(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in self.COUNTS}

    @property
    def rejections(self) -> models.QuerySet[RejectedRecord]:
        return RejectedRecord.objects.filter(run=self.merged_into or self.pk or 0).order_by("pk")

    @property
    def can_be_retried(self) -> bool:
        return self.status not in self.GOING and (self.status != self.Status.COMPLETED or self.rejected > 0)

    def ending(self) -> Ending | None:
        if self.status in self.GOING:
            return None
        return Ending(self.status == self.Status.COMPLETED, self.status, self.counts, self.error)

    def cancel(self) -> bool:
        """End it, with those that it has merged with. Its pages so far stay. Return False if it had ended."""
        from pulling.syncs import turns

        return self._refreshed(turns.cancel(self))

    def retry(self) -> bool:
        """Write its rejected records, and go on from where it stopped. Return False if there is nothing to do."""
        from pulling.syncs import turns

        return self._refreshed(turns.retry(self))

    def force(self) -> "SyncRun":
        """Queue a new, full run like this one, which removes the missing rows however many they are."""
        sync = feeds.get(self.sync)
        options = {"account": self.account, "priority": self.priority, "full": True, "force": True}
        run: SyncRun = sync.run(**options, **self.keywords)  # type: ignore[attr-defined]
        return run

    def _refreshed(self, changed: bool) -> bool:
        if changed:
            self.refresh_from_db()
        return changed
