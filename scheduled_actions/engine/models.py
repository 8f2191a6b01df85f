"""The engine's tables."""

from datetime import timedelta
from typing import Any, Self

from django.db import models

from scheduled_actions.engine import clock
from scheduled_actions.engine.db import claims
from scheduled_actions.engine.errors import StopReason
from scheduled_actions.engine.schema import ExactCharField, ExactJSONField, PrimaryQuerySet, Row, SparseIndex
from scheduled_actions.engine.storable import NAME_LENGTH, PATH_LENGTH

CODE_LENGTH = 2000


class JobQuerySet(PrimaryQuerySet[Any]):
    def ready(self) -> Self:
        return self.filter(state=Job.State.READY)

    def running(self) -> Self:
        return self.filter(state=Job.State.RUNNING)

    def by_key(self) -> Self:
        """Offer `plain_state`, which no index covers, so that a search by key or ref uses that column's index."""
        return self.alias(plain_state=models.F("state") + 0)

    def runnable_on(self, cluster: int) -> Self:
        """Leave out the jobs whose code that cluster has found it lacks."""
        return self.exclude(code__in=MissingCode.objects.filter(cluster=cluster).values("code"))

    def stranded(self) -> Self:
        """Keep the jobs whose code no live cluster has."""
        return self.ready().filter(code__in=MissingCode.everywhere())


class Job(Row):
    """One piece of work that waits or runs, in any lane. It is deleted when it ends; history is kept elsewhere."""

    class State(models.IntegerChoices):
        WAITING = 0, "waiting"  # For `wake_at`.
        READY = claims.READY, "ready"
        RUNNING = claims.RUNNING, "running"
        HELD = 3, "held"  # Until its lane lets it go.

    state = models.SmallIntegerField(choices=State, default=State.READY)
    stop_reason = models.SmallIntegerField(choices=StopReason, db_default=StopReason.NONE, db_column="verdict")
    priority = models.BigIntegerField(db_default=0)
    due_at = models.DateTimeField()
    wake_at = models.DateTimeField(null=True)
    expires_at = models.DateTimeField(null=True)
    key = models.BigIntegerField(null=True, help_text="Shared by jobs that must not run at the same time.")
    batch = models.BigIntegerField(null=True, help_text="Says which batches it is a member of.")
    cluster = models.BigIntegerField(null=True)
    shift = models.BigIntegerField(null=True)
    claim = models.BigIntegerField(null=True, help_text="New at each claim: the fence against a stale worker.")
    tries = models.BigIntegerField(db_default=0, help_text="Failed tries so far.")
    snoozes = models.SmallIntegerField(db_default=0, help_text="Tries put off by the other side, which do not count.")
    renewals = models.SmallIntegerField(db_default=0, help_text="Tries in a row whose credentials were refused.")
    crashes = models.SmallIntegerField(db_default=0)
    outage_at = models.DateTimeField(null=True, help_text="When a try last met an outage, and so did not count.")
    failing_since = models.DateTimeField(null=True, help_text="When its first try failed, if no other row says so.")
    error = models.TextField(null=True, help_text="Its latest try's, likewise.")  # noqa: DJ001
    cancelled = models.BooleanField(db_default=False)
    watched = models.BooleanField(db_default=False)
    lane = ExactCharField(max_length=15)
    queue = ExactCharField(max_length=PATH_LENGTH + 1 + NAME_LENGTH, default="")
    code = ExactCharField(max_length=CODE_LENGTH, help_text="The code that it needs.")
    ref = ExactCharField(max_length=NAME_LENGTH, null=True, help_text="The row that this job works for.")
    payload = models.TextField(default="")
    context = models.TextField(default="", help_text="The log context of the call that asked for the work.")

    objects = JobQuerySet.as_manager()  # type: ignore[misc]

    class Meta(Row.Meta):
        default_permissions = ()
        indexes = [
            models.Index(fields=["state", "lane", "queue", "priority", "id"], name="paceline_job_order"),
            SparseIndex(fields=["wake_at"], name="paceline_job_wake"),
            SparseIndex(fields=["expires_at"], name="paceline_job_expiry"),
            SparseIndex(fields=["key"], name="paceline_job_key"),
            SparseIndex(fields=["ref"], name="paceline_job_ref"),
            SparseIndex(fields=["batch", "id"], name="paceline_job_batch"),
        ]

    def __str__(self) -> str:
        return f"{self.code} #{self.pk}"


class Cluster(Row):
    """A running `qcluster`, as its heartbeat describes it. The row goes when it stops or is found dead."""

    name = models.CharField(max_length=NAME_LENGTH)
    host = models.CharField(max_length=255)
    machine = models.CharField(max_length=NAME_LENGTH, help_text="Equal where process ids mean the same.")
    pid = models.BigIntegerField()
    started_at = models.DateTimeField()
    beat_at = models.DateTimeField("last heartbeat")
    lease = models.FloatField()
    stopping = models.BooleanField(default=False)
    queues = ExactJSONField(null=True)
    declared = ExactJSONField(default=list, help_text="The schedules that its code declares.")
    workers = ExactJSONField(default=list, help_text="Each worker's pid, lane, job and seconds on that shift.")

    class Meta(Row.Meta):
        verbose_name_plural = "overview"  # The admin's list of clusters is the overview.
        default_permissions = ("view",)

    def __str__(self) -> str:
        return f"{self.name} on {self.host}"

    @property
    def alive(self) -> bool:
        return clock.now() - self.beat_at < timedelta(seconds=self.lease)


class ClockReading(Row):
    """The one row that says what time was last reached, so that `clock` can tell when the database's goes back."""

    engine_time = models.FloatField()
    database_time = models.FloatField()

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return str(clock.at(self.engine_time))


class MissingCode(Row):
    """Code that a cluster was asked to run and does not have. It leaves such jobs to others."""

    cluster = models.BigIntegerField(db_index=True)
    code = ExactCharField(max_length=CODE_LENGTH)

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return self.code

    @classmethod
    def everywhere(cls) -> list[str]:
        """Return the code that every live cluster lacks."""
        live = [cluster.pk for cluster in Cluster.objects.defer("declared", "workers") if cluster.alive]
        lacking = cls.objects.filter(cluster__in=live).values("code").annotate(n=models.Count("cluster", distinct=True))
        return [row["code"] for row in lacking if row["n"] == len(live)]


class Throughput(Row):
    """What one shift did in one minute, for charts and metrics. A killed worker's last seconds are not counted."""

    minute = models.DateTimeField(db_index=True)
    lane = models.CharField(max_length=15)
    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    waited = models.FloatField(default=0, help_text="Seconds from due to started, summed over the jobs.")

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.lane} at {self.minute}"
