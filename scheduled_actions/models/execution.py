import time
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Any, ClassVar

from django.db import connection, models

from scheduled_actions.definitions import ExecutionFailed
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import (
    Ending,
    ExactCharField,
    ExactJSONField,
    Job,
    PrimaryQuerySet,
    Retry,
    Row,
    clock,
    code_paths,
    queue,
    storable,
)
from scheduled_actions.jobs import EXECUTION_LANES, execution_id, execution_ref
from scheduled_actions.options import DEFAULT

FEW = 5000  # With fewer jobs than this, live executions are found by their ids.
LONGEST_PAUSE = 0.2  # Between two looks at an execution that someone waits for.


class ExecutionQuerySet(PrimaryQuerySet["Execution"]):
    def live(self) -> "ExecutionQuerySet":
        return self.filter(status__in=Execution.LIVE)

    def live_now(self, job_states: Iterable[int] = Job.State) -> "ExecutionQuerySet":
        """Do as `live` does without reading all history: read the jobs now, and go by them unless they abound."""
        jobs = Job.objects.filter(state__in=list(job_states), lane__in=EXECUTION_LANES)
        refs = list(jobs.values_list("ref", flat=True)[:FEW])
        return self.live().filter(pk__in=[execution_id(ref) for ref in refs]) if len(refs) < FEW else self.live()

    def cancel(self) -> int:
        """Cancel those that are queued or running, and return how many there were."""
        refs = [execution_ref(pk) for pk in self.live_now().values_list("pk", flat=True)]
        return queue.cancel_refs(refs)

    def retry(self) -> int:
        """Run again, oldest first, those that failed and have not been retried. Return how many there were.

        Those whose instance is disabled, or whose task is gone, are left out. If that leaves none, raise the reason.
        """
        count, refusal = 0, None
        failed = self.filter(status__in=Execution.BAD, retried_as=None).defer("log", "result")
        for execution in failed.order_by("pk").in_pages():
            try:
                count += execution.retry() is not None
            except ValueError as error:
                refusal = error
        if refusal and not count:
            raise refusal
        return count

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
        from scheduled_actions.running import enqueuing

        return enqueuing.call(
            code_paths.function_path(function, "function"),
            storable.check_json(keywords, "keywords"),
            retry=retry.to_json() if retry else None,
            timeout=None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False),
            queue_name=storable.check_name(queue, "queue"),
        )


class Execution(Row):
    """One run of an action or a task, over all its tries."""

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
    action = ExactCharField(max_length=storable.PATH_LENGTH)
    parameters = ExactJSONField(default=dict)
    task = ExactJSONField(null=True, help_text="For a task: its queue, priority and key.")
    status = models.CharField(max_length=10, choices=Status, default=Status.QUEUED.value)
    triggered = models.BooleanField(default=False, help_text="Started by the trigger, not by a call.")
    missed = models.BigIntegerField(default=0, help_text="Slots passed over just before this one.")
    scheduled_for = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)
    attempt = models.BigIntegerField(default=0)
    result = ExactJSONField(null=True)
    error = models.TextField(default="")
    log = models.TextField(default="")
    progress_done = models.FloatField(null=True)
    progress_total = models.FloatField(null=True)
    retried_as = models.BigIntegerField(null=True, help_text="The execution that ran it again.")
    aged_from = models.DateTimeField(db_index=True, help_text="Pruning looks at the row when this is old enough.")

    objects: ClassVar[ExecutionQuerySet] = ExecutionQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [("cancel_execution", "Can cancel execution"), ("retry_execution", "Can retry execution")]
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
        return execution_ref(self.pk)

    def ending(self) -> Ending | None:
        if self.status in self.LIVE:
            return None
        return Ending(self.status == self.Status.COMPLETED, self.status, self.result, self.error)

    def wait(self, timeout: Duration | None = None) -> Any:
        """Return its result once it has completed. Raise `ExecutionFailed` if it ends otherwise, or `TimeoutError`."""
        seconds = float("inf") if timeout is None else to_seconds(timeout, "timeout")
        began = time.monotonic()
        while Execution.objects.filter(pk=self.pk).live().exists():
            if connection.in_atomic_block or not connection.get_autocommit():
                raise RuntimeError(
                    f"{self} cannot be waited for inside a transaction, which may be keeping it from running. "
                    "Wait after the commit; in a test, call drain() first."
                )
            if (waited := time.monotonic() - began) >= seconds:
                raise TimeoutError(f"{self} has not ended after {seconds:g} s, and goes on.")
            time.sleep(min(0.002 + waited / 10, LONGEST_PAUSE, seconds - waited))
        self.refresh_from_db()
        if self.status != self.Status.COMPLETED:
            raise ExecutionFailed(f"{self} ended as {self.status}. {self.error}".strip())
        return self.result

    @property
    def can_be_retried(self) -> bool:
        """A workflow's call is made again by retrying its unit."""
        return self.status in self.BAD and not self.retried_as and bool(self.instance_id or self.task)

    def retry(self) -> "Execution | None":
        """Queue a new execution with the same parameters and slot. Return None unless it failed, or a second time."""
        from scheduled_actions.running import retrying

        return retrying.retry(self)

    def cancel(self) -> bool:
        """Keep it from starting, or have it stopped. Return False if it had ended or was cancelled already."""
        cancelled = queue.cancel(Job.objects.filter(ref=self.job_ref)) > 0
        self.refresh_from_db()
        return cancelled
