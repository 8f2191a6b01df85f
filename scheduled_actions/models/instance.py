from contextlib import suppress
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

from django.db import models
from django.db.transaction import atomic

from scheduled_actions.declarations import declared, identity
from scheduled_actions.definitions import Concurrency, InstanceDisabled
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import queue
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet, Row
from scheduled_actions.engine.storable import NAME_LENGTH, PATH_LENGTH
from scheduled_actions.models.trigger import Trigger
from scheduled_actions.options import DEFAULT, Options, clean, clean_parameters
from scheduled_actions.running.order import reissue
from scheduled_actions.triggers import BaseTrigger

if TYPE_CHECKING:
    from scheduled_actions.models.execution import Execution, ExecutionQuerySet


class ActionInstanceQuerySet(PrimaryQuerySet["ActionInstance"]):
    def register(self, *, action: Any = None, **options: Unpack[Options]) -> "ActionInstance":
        """Store an instance, or update the one with this group and name. One that is disabled stays so."""
        values = clean(action, options)
        values["declared"] = identity(values["group"], values["name"]) in declared
        return self.store(values, options.get("trigger"))

    def store(self, values: dict[str, Any], trigger: BaseTrigger | None) -> "ActionInstance":
        """Do as `register` does, with values that `options.clean` has returned."""
        with atomic():
            instance, _ = self.locked().get_or_create(group=values["group"], name=values["name"], defaults=values)
            instance.change(values | {"retired": False}, trigger)
        return instance

    def enable(self) -> int:
        return sum(instance.enable() for instance in self.filter(enabled=False).only("pk"))

    def disable(self) -> int:
        return sum(instance.disable() for instance in self.filter(enabled=True).only("pk"))

    def execute(self) -> int:
        """Queue an ad hoc run of each that is enabled, and return how many there were."""
        count = 0
        for instance in self.filter(enabled=True).only("pk"):
            with suppress(InstanceDisabled, ActionInstance.DoesNotExist):  # Since it was read.
                count += bool(instance.execute())
        return count

    def cancel(self) -> int:
        """Cancel their queued and running executions, and return how many instances had any."""
        return sum(queue.cancel(Job.objects.filter(key=pk)) > 0 for pk in self.values_list("pk", flat=True))


class ActionInstance(Row):
    """An action with its parameters, its trigger and its rules."""

    name = ExactCharField(max_length=NAME_LENGTH)
    group = ExactCharField(max_length=NAME_LENGTH, default=DEFAULT)
    action = ExactCharField(max_length=PATH_LENGTH)
    parameters = models.JSONField(default=dict, blank=True)
    timeout = models.FloatField(null=True, blank=True, help_text="In seconds, for each try.")
    listeners = models.JSONField(default=list, blank=True)
    concurrency = models.CharField(max_length=7, choices=Concurrency, default=Concurrency.REJECT.value)
    retry = models.JSONField(null=True, blank=True)
    owners = models.JSONField(default=list, blank=True)
    watchers = models.JSONField(default=list, blank=True)
    priority = models.BigIntegerField(default=0, help_text="Lower runs first.")
    queue = ExactCharField(max_length=NAME_LENGTH, default=DEFAULT)
    enabled = models.BooleanField(default=True)
    declared = models.BooleanField(default=False, help_text="Declared in code, which overwrites edits at each start.")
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

    def change(self, values: dict[str, Any], trigger: BaseTrigger | None) -> None:
        """Save cleaned values and a trigger. An unchanged trigger keeps its place in time."""
        with atomic():
            self._lock("enabled", "retired")
            was_retired = self.retired
            changed = [name for name, value in values.items() if getattr(self, name) != value]
            vars(self).update(values)
            self.save(update_fields=changed)
            if {"action", "listeners", "retry"}.intersection(changed):
                reissue(self, Job.objects.filter(key=self.pk).exclude(state=Job.State.RUNNING).locked(skip=True))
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
        from scheduled_actions.running import launching

        current = ActionInstance.objects.select_related("trigger").get(pk=self.pk)
        if not current.enabled:
            raise InstanceDisabled(f"{current} is disabled; enable it to run it.")
        merged = clean_parameters(current.parameters | clean_parameters(parameters)) if parameters is not None else None
        return launching.execute(current, merged, to_seconds(delay or 0, "delay"))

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
