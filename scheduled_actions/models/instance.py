from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

from asgiref.sync import sync_to_async
from django.db import models
from django.db.transaction import atomic

from scheduled_actions import standing, triggers
from scheduled_actions.declarations import declared, identity
from scheduled_actions.definitions import Concurrency, InstanceDisabled
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import (
    ExactCharField,
    ExactJSONField,
    Job,
    JobQuerySet,
    PrimaryQuerySet,
    Row,
    queue,
    storable,
)
from scheduled_actions.models.trigger import Trigger
from scheduled_actions.options import DEFAULT, Options, clean, clean_parameters
from scheduled_actions.triggers import BaseTrigger
from scheduled_actions.triggers.options import to_moment

if TYPE_CHECKING:
    from scheduled_actions.models.batch import Batch
    from scheduled_actions.models.execution import Execution, ExecutionQuerySet

MOST_BACKFILLED = 100_000


class ActionInstanceQuerySet(PrimaryQuerySet["ActionInstance"]):
    def register(self, *, action: Any = None, **options: Unpack[Options]) -> "ActionInstance":
        """Store an instance, or update the one with this group and name. What an operator has set stays so."""
        values = clean(action, options)
        values["declared"] = identity(values["group"], values["name"]) in declared
        return self.store(values | standing.mark(), options.get("trigger"))

    def store(self, values: dict[str, Any], trigger: BaseTrigger | None) -> "ActionInstance":
        """Do as `register` does, with values that `options.clean` has returned."""
        with atomic():
            instance, _ = self.locked().get_or_create(group=values["group"], name=values["name"], defaults=values)
            given, overridden = values | {"trigger": trigger and trigger.to_json()}, instance.overridden
            code_values = {name: given[name] for name in overridden}
            values = {name: value for name, value in values.items() if name not in overridden}
            trigger = instance._own_trigger() if "trigger" in overridden else trigger
            instance.change(values | {"retired": False, "code_values": code_values}, trigger)
        return instance

    def lock_available(self, ids: Iterable[int]) -> dict[int, "ActionInstance"]:
        """Lock those of these instances that nobody else has locked, and return them by id."""
        # Runs seldom need these, and parsing them would delay many schedules that fall due together.
        instances = self.filter(pk__in=ids).defer("code_values", "owners", "watchers")
        return {instance.pk: instance for instance in instances.locked(skip=True)}

    def enable(self) -> int:
        return sum(instance.enable() for instance in self.filter(enabled=False).only("pk"))

    def disable(self) -> int:
        return sum(instance.disable() for instance in self.filter(enabled=True).only("pk"))

    def reset(self) -> int:
        return sum(instance.reset() for instance in self.only("code_values") if instance.overridden)

    def execute(self) -> int:
        """Queue an ad hoc run of each that is enabled, and return how many were not skipped."""
        count = 0
        for instance in self.filter(enabled=True).only("pk"):
            with suppress(InstanceDisabled, ActionInstance.DoesNotExist):  # Since it was read.
                count += (run := instance.execute()).status != run.Status.SKIPPED
        return count

    def cancel(self) -> int:
        """Cancel their queued and running executions, and return how many instances had any."""
        return sum(queue.cancel(instance.jobs()) > 0 for instance in self.only("pk"))


class ActionInstance(Row):
    """An action with its parameters, its trigger and its rules."""

    name = ExactCharField(max_length=storable.NAME_LENGTH)
    group = ExactCharField(max_length=storable.NAME_LENGTH, default=DEFAULT)
    action = ExactCharField(max_length=storable.PATH_LENGTH)
    parameters = ExactJSONField(default=dict, blank=True)
    timeout = models.FloatField(null=True, blank=True, help_text="In seconds, for each try.")
    listeners = ExactJSONField(default=list, blank=True)
    concurrency = models.CharField(max_length=7, choices=Concurrency, default=Concurrency.REJECT.value)
    retry = ExactJSONField(null=True, blank=True)
    owners = ExactJSONField(default=list, blank=True)
    watchers = ExactJSONField(default=list, blank=True)
    priority = models.BigIntegerField(default=0, help_text="Lower runs first.")
    queue = ExactCharField(max_length=storable.NAME_LENGTH, default=DEFAULT)
    enabled = models.BooleanField(default=True)
    declared = models.BooleanField(default=False, help_text="Declared in code, and stored at each start.")
    code_values = ExactJSONField(
        null=True,
        blank=True,
        help_text="What the code gives for each option that an operator has set. Null if no code has stored it. "
        "They may hold secrets: never show them.",
    )
    set_up_at = models.DateTimeField(
        null=True, blank=True, help_text="When a `cluster_started` receiver last set it up."
    )
    retired = models.BooleanField(default=False, help_text="Declared once, but by no live cluster now.")
    failing_since = models.DateTimeField(null=True, blank=True, db_index=True)
    skips = models.BigIntegerField(default=0, help_text="Runs skipped since the last that was not.")

    executions: "ExecutionQuerySet"
    trigger: Trigger

    objects: ClassVar[ActionInstanceQuerySet] = ActionInstanceQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        constraints = [models.UniqueConstraint(fields=["group", "name"], name="paceline_instance_name")]
        permissions = [
            ("execute_actioninstance", "Can run action instance"),
            ("toggle_actioninstance", "Can enable and disable action instance"),
        ]

    def __str__(self) -> str:
        return self.name if self.group == DEFAULT else f"{self.group}/{self.name}"

    @property
    def overridden(self) -> list[str]:
        """The options that an operator has set, which the code leaves alone."""
        return sorted(self.code_values or ())

    @property
    def is_standing(self) -> bool:
        """Whether a starting cluster declares or registers it, and so would make it again."""
        stored = ActionInstance.objects.filter(standing.condition(), pk=self.pk)
        return self.declared or bool(self.set_up_at and stored.exists())

    def jobs(self) -> JobQuerySet:
        """Return the jobs of its queued and running executions. Those far back in a backfill have the negated key."""
        jobs: JobQuerySet = Job.objects.filter(key__in=[self.pk, -self.pk])
        return jobs

    def override(self, values: dict[str, Any], trigger: BaseTrigger | None) -> None:
        """Do as `change` does, for an operator: what differs from the code lasts until `reset`."""
        with atomic():
            self._lock(*values, "declared", "code_values")
            stored = Trigger.objects.filter(instance=self).first()
            if (values["group"], values["name"]) != (self.group, self.name):
                values = values | {"code_values": None}  # Code knows an instance by its name.
            elif self.declared or self.code_values is not None:
                before = {name: getattr(self, name) for name in values} | {"trigger": stored and stored.spec}
                code, after = before | (self.code_values or {}), values | {"trigger": trigger and trigger.to_json()}
                values = values | {"code_values": {name: code[name] for name in after if code[name] != after[name]}}
            self.change(values, trigger)

    def reset(self) -> bool:
        """Give what an operator has set back to the code. Return False if there was nothing."""
        with atomic():
            self.refresh_from_db(from_queryset=ActionInstance.objects.locked())
            if not (values := dict(self.code_values or {})):
                return False
            if "trigger" in values:
                trigger = (spec := values.pop("trigger")) and triggers.from_json(spec)
            else:
                trigger = self._own_trigger()
            self.change(values | {"code_values": {}}, trigger)
        return True

    def _own_trigger(self) -> BaseTrigger | None:
        stored = Trigger.objects.filter(instance=self).first()
        return triggers.from_json(stored.spec) if stored else None

    def change(self, values: dict[str, Any], trigger: BaseTrigger | None) -> None:
        """Save cleaned values and a trigger. An unchanged trigger keeps its place in time."""
        from scheduled_actions.running import instance_code

        with atomic():
            self._lock("enabled", "retired")
            was_retired = self.retired
            changed = [name for name, value in values.items() if getattr(self, name) != value]
            vars(self).update(values)
            self.save(update_fields=changed)
            if {"action", "listeners", "retry"}.intersection(changed):
                jobs = Job.objects.filter(key=self.pk).exclude(state=Job.State.RUNNING)
                instance_code.update_jobs(self, jobs.locked(skip=True))
            stored = Trigger.objects.locked().filter(instance=self).first()
            if trigger is not None:
                stored = stored or Trigger(instance=self, seed=f"{self.group}/{self.name}")
                silent = self.retired or not self.enabled
                if was_retired and not silent:
                    stored.wake_at = stored.next_at
                stored.follow(trigger, silent=silent)
                stored.save()
                self.trigger = stored
            elif stored:
                stored.delete()
                self._state.fields_cache.pop("trigger", None)

    def execute(self, parameters: dict[str, Any] | None = None, *, delay: Duration | None = None) -> "Execution":
        """Queue an ad hoc run. `parameters` are laid over the instance's own."""
        from scheduled_actions.running import enqueuing

        current = self._runnable()
        merged = clean_parameters(current.parameters | clean_parameters(parameters)) if parameters is not None else None
        return enqueuing.execute(current, merged, to_seconds(delay or 0, "delay"))

    async def aexecute(self, parameters: dict[str, Any] | None = None, *, delay: Duration | None = None) -> "Execution":
        return await sync_to_async(self.execute)(parameters, delay=delay)

    def backfill(self, start: datetime | str, end: datetime | str) -> "Batch":
        """Queue a run for each of its trigger's slots from `start` to `end`, inclusive. They take turns, in order."""
        from scheduled_actions.running import enqueuing

        first, last = to_moment(start, "start"), to_moment(end, "end")
        if last < first:
            raise ValueError("end must not be before start.")
        if not hasattr(current := self._runnable(), "trigger"):
            raise ValueError(f"{current} has no trigger, and so no slots to fill.")
        slots = list(islice(current.trigger.definition.between(first, last), MOST_BACKFILLED + 1))
        if len(slots) > MOST_BACKFILLED:
            raise ValueError(
                f"start and end have more than {MOST_BACKFILLED:,} slots between them. Fill them in parts."
            )
        return enqueuing.backfill(current, slots)

    def _runnable(self) -> "ActionInstance":
        """Return it as it is stored now, or raise `InstanceDisabled`."""
        current = ActionInstance.objects.select_related("trigger").get(pk=self.pk)
        if not current.enabled:
            raise InstanceDisabled(f"{current} is disabled; enable it to run it.")
        return current

    def enable(self) -> bool:
        """Let it fire again from now on, on its old phase. Return False if it was enabled already."""
        return self._switch(enabled=True)

    def disable(self) -> bool:
        """Silence its trigger and refuse `execute`. Runs that are queued or running go on."""
        return self._switch(enabled=False)

    def _switch(self, *, enabled: bool) -> bool:
        with atomic():
            self._lock("enabled", "retired")
            if self.enabled == enabled:
                return False
            self.enabled = enabled
            self.save(update_fields=["enabled"])
            for trigger in Trigger.objects.locked().filter(instance=self):
                trigger.wake_at = None
                if enabled and not self.retired:
                    trigger.resume()
                trigger.save()
                self.trigger = trigger
        return True

    def _lock(self, *fields: str) -> None:
        self.refresh_from_db(fields=fields, from_queryset=ActionInstance.objects.locked())
