from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, ClassVar

from django.db import models

from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import clock, queue
from scheduled_actions.engine.awaitable import Ending
from scheduled_actions.engine.code import function_path
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet, Row
from scheduled_actions.engine.storable import PATH_LENGTH, check_json, check_name
from scheduled_actions.options import DEFAULT

REF = "execution:"
FEW = 5000


class ExecutionQuerySet(PrimaryQuerySet["Execution"]):
    def live(self) -> "ExecutionQuerySet":
        return self.filter(status__in=Execution.LIVE)

    def live_now(self, job_states: Iterable[int] = Job.State) -> "ExecutionQuerySet":
        """Do as `live` does without reading all history: read the jobs now, and go by them unless they abound."""
        from scheduled_actions.running.order import LANE, RECOVERY_LANE

        jobs = Job.objects.filter(state__in=list(job_states), lane__in=[LANE, RECOVERY_LANE])
        refs = list(jobs.values_list("ref", flat=True)[:FEW])
        return self.live().filter(pk__in=[execution_id(ref) for ref in refs]) if len(refs) < FEW else self.live()

    def cancel(self) -> int:
        """Cancel those that are queued or running, and return how many there were."""
        refs = [f"{REF}{pk}" for pk in self.live_now().values_list("pk", flat=True)]
        return queue.cancel_refs(refs)

    def call(
        self,
        function: Callable[..., Any],
        keywords: dict[str, Any],
        *,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        queue: str = DEFAULT,
    ) -> "Execution":
        """Run a module-level function as an action of no instance.

        If it has a parameter named `idempotency_key`, it gets a text that is the same on every try.
        """
        from scheduled_actions.running import launching

        return launching.call(
            function_path(function, "function"),
            check_json(keywords, "keywords"),
            retry=retry.to_json() if retry else None,
            timeout=None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False),
            queue_name=check_name(queue, "queue"),
        )


class Execution(Row):
    """One run of an action, over all its tries."""

    class Status(models.TextChoices):
        QUEUED = "queued"
        RUNNING = "running"
        COMPLETED = "completed"
        FAILED = "failed"
        TIMED_OUT = "timed_out", "Timed out"
        CANCELLED = "cancelled"
        SKIPPED = "skipped"
        LOST = "lost"

    LIVE = (Status.QUEUED, Status.RUNNING)
    BAD = (Status.FAILED, Status.TIMED_OUT, Status.LOST)

    # With no constraint, an insert takes no lock on the instance, and deleting one does not wait for its history.
    instance = models.ForeignKey(
        "ActionInstance", models.DO_NOTHING, null=True, related_name="executions", db_constraint=False, db_index=False
    )
    action = ExactCharField(max_length=PATH_LENGTH)
    parameters = models.JSONField(default=dict)
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED.value)
    triggered = models.BooleanField(default=False, help_text="Started by the trigger, not by a call.")
    missed = models.BigIntegerField(default=0, help_text="Slots passed over just before this one.")
    scheduled_for = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    attempt = models.BigIntegerField(default=0)
    result = models.JSONField(null=True)
    error = models.TextField(default="")
    log = models.TextField(default="")
    progress_done = models.FloatField(null=True)
    progress_total = models.FloatField(null=True)
    aged_from = models.DateTimeField(db_index=True, help_text="Pruning looks at the row when this is old enough.")

    objects: ClassVar[ExecutionQuerySet] = ExecutionQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [("cancel_execution", "Can cancel execution")]
        get_latest_by = "id"
        # No index covers a column that a run changes, so PostgreSQL updates the row in place.
        indexes = [models.Index(fields=["instance", "id"], name="paceline_execution_of")]

    def __str__(self) -> str:
        return f"Execution #{self.pk}"

    @property
    def duration(self) -> timedelta | None:
        """How long the last try took, or has taken so far."""
        if self.started_at is None or self.status == self.Status.QUEUED:
            return None
        return (self.ended_at or clock.now()) - self.started_at

    @property
    def job_ref(self) -> str:
        return f"{REF}{self.pk}"

    def ending(self) -> Ending | None:
        if self.status in self.LIVE:
            return None
        return Ending(self.status == self.Status.COMPLETED, self.status, self.result, self.error)

    def cancel(self) -> bool:
        """Keep it from starting, or have it stopped. Return False if it had ended or was cancelled already."""
        cancelled = queue.cancel(Job.objects.filter(ref=self.job_ref)) > 0
        self.refresh_from_db()
        return cancelled


def execution_id(ref: str | None) -> int:
    return int(str(ref).removeprefix(REF))
