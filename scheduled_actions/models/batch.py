from functools import cached_property
from typing import Any, ClassVar, Self

from django.db import models
from django.db.models.functions import Coalesce

from scheduled_actions.engine import (
    BatchTally,
    Ending,
    ExactCharField,
    FailedMember,
    Job,
    JobQuerySet,
    PrimaryQuerySet,
    Ref,
    Row,
    SparseIndex,
    members,
    storable,
)

REF = "batch"


class BatchQuerySet(PrimaryQuerySet["Batch"]):
    """Each verb returns the number of batches that it acted on."""

    def with_counts(self) -> Self:
        """Read the counts with the rows, which saves a query for each batch that has not ended."""
        tallies = BatchTally.objects.filter(batch_id=models.OuterRef("pk")).values("batch_id")

        def present(name: str) -> Any:
            unsummed = models.Subquery(tallies.annotate(total=models.Sum(name)).values("total"))
            return models.F(f"summed_{name}") + Coalesce(unsummed, 0, output_field=models.BigIntegerField())

        return self.annotate(**{f"present_{name}": present(name) for name in members.COUNTS})

    def cancel(self) -> int:
        return sum(batch.cancel() for batch in self.filter(status=Batch.Status.RUNNING).order_by("pk").in_pages())

    def retry(self) -> int:
        return sum(batch.retry() for batch in self.exclude(error="").order_by("pk").in_pages())


class Batch(Row):
    """Work that is counted, waited for and cancelled together."""

    class Status(models.TextChoices):
        RUNNING = "running"
        COMPLETED = "completed"
        CANCELLED = "cancelled"

    name = ExactCharField(max_length=storable.NAME_LENGTH)
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING.value, db_index=True)
    then = ExactCharField(max_length=storable.PATH_LENGTH, default="", help_text="The function to call at its end.")
    error = models.TextField(default="", help_text="Why that function failed.")
    timed_out = models.BooleanField(default=False, help_text="What remained at its timeout was cancelled.")
    started_at = models.DateTimeField()
    timeout_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, help_text="Null until its members have stopped and `then` has run.")
    # The counts, but for the tallies that have yet to be summed.
    summed_pending = models.BigIntegerField(default=0)
    summed_succeeded = models.BigIntegerField(default=0)
    summed_failed = models.BigIntegerField(default=0)
    summed_cancelled = models.BigIntegerField(default=0)

    objects: ClassVar[BatchQuerySet] = BatchQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        verbose_name_plural = "batches"
        default_permissions = ("view",)
        permissions = [("cancel_batch", "Can cancel batch"), ("retry_batch", "Can retry batch's callback")]
        indexes = [SparseIndex(fields=["ended_at"], name="paceline_batch_age")]

    def __str__(self) -> str:
        return f"Batch #{self.pk} ({self.name})"

    @cached_property
    def counts(self) -> dict[str, int]:
        """How many members are pending, and have succeeded, failed and been cancelled, all at one moment."""
        row: Batch | None = self
        if not (self.ended_at or hasattr(self, "present_pending")):
            row = Batch.objects.with_counts().filter(pk=self.pk).first()
        known = vars(row or self)
        return {name: int(known.get(f"present_{name}", known[f"summed_{name}"])) for name in members.COUNTS}

    @property
    def pending(self) -> int:
        return self.counts[members.PENDING]

    @property
    def succeeded(self) -> int:
        return self.counts[members.SUCCEEDED]

    @property
    def failed(self) -> int:
        return self.counts[members.FAILED]

    @property
    def cancelled(self) -> int:
        return self.counts[members.CANCELLED]

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def failures(self) -> models.QuerySet[FailedMember]:
        """The members that failed, each with its `code`, `ref` and `error`."""
        return FailedMember.objects.filter(batch_id=self.pk).order_by("pk")

    @property
    def is_stopped(self) -> bool:
        """Say whether it wants no more of its members to run."""
        return self.timed_out or self.status == self.Status.CANCELLED

    @property
    def can_be_retried(self) -> bool:
        return bool(self.error and self.then and self.status == self.Status.COMPLETED)

    @property
    def job_ref(self) -> str:
        return str(Ref(REF, self.pk))

    def member_jobs(self) -> JobQuerySet:
        jobs: JobQuerySet = Job.objects.filter(batch__in=members.keys_of(self.pk))
        return jobs

    def ending(self) -> Ending | None:
        if self.ended_at is None:
            return None
        return Ending(self.status == self.Status.COMPLETED, self.status, self.counts, self.error)

    def refresh_from_db(self, using: Any = None, fields: Any = None, from_queryset: Any = None) -> None:
        super().refresh_from_db(using, fields, from_queryset)
        if fields is None:
            for name in ("counts", *(f"present_{name}" for name in members.COUNTS)):
                vars(self).pop(name, None)
            _ = self.counts  # Read now, so that async code can use them.

    def cancel(self) -> bool:
        """Cancel its members, and skip `then`. Return False if it had completed or was cancelled already."""
        from scheduled_actions.batches import control

        cancelled = control.cancel(self)
        self.refresh_from_db()
        return cancelled

    def retry(self) -> bool:
        """Have `then` called again, if it failed. Return False if it did not."""
        from scheduled_actions.batches import control

        retried = control.retry(self)
        self.refresh_from_db()
        return retried
