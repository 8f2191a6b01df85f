from collections import Counter
from datetime import datetime
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from django.apps import apps
from django.db import models

from scheduled_actions.engine import (
    Ending,
    ExactCharField,
    ExactJSONField,
    PrimaryQuerySet,
    Ref,
    Row,
    SparseIndex,
    clock,
    storable,
)
from workflows import state as states
from workflows.events import RESERVED, TIMEOUT, Event, Stored, channel, key_name, type_name
from workflows.models.matching import Wait
from workflows.work import Work, missing_steps, works

if TYPE_CHECKING:
    from workflows.models.timeline import TimelineEntry

POLL = "pulling.pollstate"  # The label of a model that this app may not import.
KINDS = {
    "scheduled_actions.batch": "batch",
    "scheduled_actions.execution": "execution",
    POLL: "poll",
    "pulling.syncrun": "sync run",
    "workflows.workunit": "work unit",
}


class Waiting(NamedTuple):
    """One thing that a unit waits for: an event's `type` and `key`, a time (`at`), or the row `pk` of `model`."""

    then: str
    on_failure: str | None = None
    type: str | None = None
    key: str | None = None
    at: datetime | None = None
    model: str | None = None
    pk: int | None = None

    @classmethod
    def from_branch(cls, branch: Stored) -> "Waiting":
        if branch["type"] == TIMEOUT:
            return cls(branch["then"], at=clock.at(branch["at"]))
        if "model" in branch:
            return cls(branch["then"], branch.get("on_failure"), model=branch["model"], pk=branch["pk"])
        return cls(branch["then"], type=branch["type"], key=branch["key"])

    def __str__(self) -> str:
        if self.at:
            return f"the time {self.at.isoformat(timespec='seconds')}"
        if self.model:
            return f"{KINDS.get(self.model, self.model)} #{self.pk}"
        return f"the event {self.type}" + ("" if self.key is None else f" ({self.key})")


class WorkUnitQuerySet(PrimaryQuerySet["WorkUnit"]):
    def live(self) -> "WorkUnitQuerySet":
        return self.filter(status__in=WorkUnit.LIVE)

    def of(self, cls: type[Work] | str) -> "WorkUnitQuerySet":
        """Keep the units of this class, or of the one with this dotted path, under any of its names."""
        return self.filter(name__in=works.names(cls if isinstance(cls, str) else cls._dotted_path))

    def about(self, subject: models.Model) -> "WorkUnitQuerySet":
        return self.filter(**subject_columns(subject))

    def waiting_for(self, type: str | Enum, key: object = None) -> "WorkUnitQuerySet":
        return self.filter(pk__in=Wait.objects.filter(channel=channel(type_name(type), key_name(key))).values("unit"))

    def cancel(self) -> int:
        """Cancel those that are running, paused or failed, and return how many there were."""
        from workflows.running import control

        return control.cancel(self)

    def retry(self, *, data: Any = ..., without_event: bool = False) -> int:
        """Let the failed ones go on from where they failed, and return how many there were."""
        from workflows.running import control

        return control.retry(self, data, without_event)

    def restart(self) -> int:
        """Run the completed and cancelled ones again from their first step, and return how many there were."""
        from workflows.running import control

        return control.restart(self)

    def missing_code(self) -> dict[str, int]:
        """Count the open units by the class, or the `class.step`, that they need and this process lacks."""
        missing: Counter[str] = Counter()

        def lacking(name: str, needs: str) -> list[str]:
            return missing_steps(name, needs.split())

        for name, needs, count in self.filter(status__in=WorkUnit.OPEN).count_rare("name", "needs", is_wanted=lacking):
            missing.update(dict.fromkeys(lacking(name, needs), count))
        return dict(sorted(missing.items()))


class WorkUnit(Row):
    """One run of a `Work` class, from its start to its end."""

    class Status(models.TextChoices):
        RUNNING = "running"
        PAUSED = "paused"
        COMPLETED = "completed"
        FAILED = "failed"
        CANCELLED = "cancelled"

    REF_KIND = "unit"
    LIVE = (Status.RUNNING, Status.PAUSED)
    OPEN = (*LIVE, Status.FAILED)
    ENDED = (Status.COMPLETED, Status.CANCELLED)

    name = ExactCharField(max_length=storable.PATH_LENGTH, help_text="Its class.")
    key = ExactCharField(max_length=storable.NAME_LENGTH, null=True, help_text="The `id` given to `start`.")
    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING.value)
    step = ExactCharField(
        max_length=storable.NAME_LENGTH, help_text="The step that is to run, or else the one that ran last."
    )
    needs = models.TextField(help_text="The steps that it may run next, with spaces between.")
    state = ExactJSONField(default=dict, help_text="Its fields. They may hold secrets: mask them for show.")
    branches = ExactJSONField(default=list, help_text="See `waits`.")
    received = ExactJSONField(null=True, help_text="See `event`.")
    error = models.TextField(default="")
    version = models.BigIntegerField(
        db_column="turn",
        default=0,
        help_text="Counts its changes. A step's result is refused if the unit has changed since the step was queued.",
    )
    watched = models.BooleanField(default=False, help_text="Another unit has waited for it.")
    subject_type = ExactCharField(max_length=storable.NAME_LENGTH, null=True)
    subject_id = ExactCharField(max_length=storable.PATH_LENGTH, null=True)
    context = models.TextField(default="", help_text="The log context of its start.")
    started_at = models.DateTimeField()
    changed_at = models.DateTimeField()
    wake_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True, help_text="When it was completed or cancelled.")

    timeline: "PrimaryQuerySet[TimelineEntry]"

    objects: ClassVar[WorkUnitQuerySet] = WorkUnitQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [
            ("cancel_workunit", "Can cancel work unit"),
            ("retry_workunit", "Can retry work unit"),
            ("restart_workunit", "Can restart work unit"),
        ]
        constraints = [models.UniqueConstraint(fields=["key"], name="paceline_unit_key")]
        indexes = [
            models.Index(fields=["status", "name", "id"], name="paceline_unit_status"),
            SparseIndex(fields=["subject_id", "subject_type"], name="paceline_unit_subject"),
            SparseIndex(fields=["wake_at"], name="paceline_unit_wake"),
            SparseIndex(fields=["ended_at"], name="paceline_unit_age"),
        ]

    def __str__(self) -> str:
        return f"{self.name.rpartition('.')[2]} {f'#{self.pk}' if self.key is None else self.key}"

    @property
    def work(self) -> Work:
        """A new instance of its class, with the stored state. Raises `LookupError` if the class is gone."""
        work: Work = states.load(works.get(self.name), self.state)
        vars(work)["_unit"] = self
        return work

    @property
    def subject(self) -> models.Model | None:
        """The row that it is about, or None if it has none or that is gone."""
        try:
            model = apps.get_model(self.subject_type) if self.subject_type else None
        except LookupError:
            return None
        return model._base_manager.filter(pk=self.subject_id).first() if model else None

    @property
    def event(self) -> Event | None:
        """The event that its step is to get. It is kept until that step succeeds."""
        return self.received and Event.from_stored(self.received)

    @property
    def failed_event(self) -> Event | None:
        """The event that its step failed on, if that was sent, as opposed to a time or the end of other work."""
        event = self.event if self.status == self.Status.FAILED else None
        return event if event and not event.type.startswith(RESERVED) else None

    @property
    def waits(self) -> list[Waiting]:
        """What it is paused for."""
        return [Waiting.from_branch(branch) for branch in self.branches if self.status == self.Status.PAUSED]

    @property
    def job_ref(self) -> str:
        return str(Ref(self.REF_KIND, self.pk))

    def ending(self) -> Ending | None:
        if self.status in self.LIVE:
            return None
        return Ending(self.status == self.Status.COMPLETED, self.status, self.state, self.error)

    def cancel(self) -> bool:
        """End it. A step that is running is rolled back. Return False if it was completed or cancelled already."""
        cancelled = WorkUnit.objects.filter(pk=self.pk).cancel() > 0
        self.refresh_from_db()
        return cancelled

    def retry(self, *, data: Any = ..., without_event: bool = False) -> bool:
        """Go on from the step that failed, with the same event. Return False if it had not failed.

        `data` replaces the event's own. `without_event` drops the event, and the unit waits as it did before that.
        Either returns False unless it failed on an event.
        """
        retried = WorkUnit.objects.filter(pk=self.pk).retry(data=data, without_event=without_event) > 0
        self.refresh_from_db()
        return retried

    def restart(self) -> bool:
        """Begin again at `start`, with its id and its fields as they are. Return False unless it has ended."""
        restarted = WorkUnit.objects.filter(pk=self.pk).restart() > 0
        self.refresh_from_db()
        return restarted

    def missing_code(self) -> list[str]:
        """Name its class, or each `class.step` that it may run next, if this process lacks that."""
        return missing_steps(self.name, self.needs.split()) if self.status in self.OPEN else []


def subject_columns(subject: Any) -> dict[str, str]:
    if not isinstance(subject, models.Model) or subject.pk is None:
        raise ValueError(f"subject must be a saved model instance, not {subject!r:.60}.")
    meta: Any = subject._meta
    key = storable.check_name(meta.pk.to_python(subject.pk), "subject's primary key", length=storable.PATH_LENGTH)
    return {"subject_type": meta.concrete_model._meta.label_lower, "subject_id": key}
