"""A stored trigger and its place in time: the base of every row that fires again and again."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any, Self

from django.db import models

from logging_json import Logger
from scheduled_actions import triggers
from scheduled_actions.engine import clock
from scheduled_actions.engine.db import bulk
from scheduled_actions.engine.jobs import waking
from scheduled_actions.engine.jobs.timers import Timer
from scheduled_actions.engine.schema import ExactJSONField, Row, SparseIndex
from scheduled_actions.triggers import BaseTrigger, CronTrigger, Due, OnceTrigger
from scheduled_actions.triggers.base import INSTANT

log = Logger(__name__)
SLOTS_AT_ONCE = 2000
JUST_NOW = timedelta(seconds=2)


class Recurrence(Row):
    """A slot fires once because it is read, fired and moved on under the row's lock, in one transaction."""

    # Of a trigger. Changing these leaves its slots where they are.
    OPTIONS: tuple[str, ...] = ("end_at", "times", "catch_up", "grace")
    PROGRESS = ("id", "next_at", "wake_at", "last_slot", "fired", "missed", "problem")  # The fields that firing saves.

    spec = ExactJSONField(default=dict, help_text="The trigger, as `to_json` gives it.")
    anchor = models.DateTimeField(help_text="Where an interval's slots are counted from.")
    seed = models.TextField(default="", help_text="What `H` in a cron expression is derived from.")
    next_at = models.DateTimeField("next firing", null=True)
    wake_at = models.DateTimeField(null=True, help_text="When the dispatcher looks next. Null while silent.")
    last_slot = models.DateTimeField(null=True)
    fired = models.BigIntegerField(default=0)
    missed = models.BigIntegerField(default=0)
    problem = models.TextField(default="", blank=True)

    class Meta(Row.Meta):
        abstract = True
        indexes = [SparseIndex(fields=["wake_at"], name="%(class)s_wake")]

    @property
    def definition(self) -> BaseTrigger:
        """The trigger itself. Raises `ValueError` if the stored form has gone bad."""
        return triggers.from_json(self.spec).bind(self.anchor, self.seed)

    @property
    def is_delayed(self) -> bool:
        """Whether its first slot must not come before `anchor`, whatever trigger it is given."""
        return False

    def describe(self) -> str:
        try:
            return self.definition.describe()
        except ValueError as error:
            return f"Unreadable: {error}"

    def upcoming(self, count: int) -> list[datetime]:
        """List the next firings, in the trigger's zone. There are none while it is switched off or unreadable."""
        try:
            trigger = self.definition
        except ValueError:
            return []
        if not (self.next_at and self.wake_at):
            return []
        slots = [self.next_at.astimezone(trigger.zone), *trigger.upcoming(self.next_at, count - 1)]
        return slots[: trigger.times and trigger.times - self.fired]

    def follow(self, trigger: BaseTrigger, *, delay: float = 0, silent: bool = False) -> None:
        """Take on a trigger without saving. An edit keeps the phase, and neither fires early nor drops a due slot.

        `silent` says that the row is switched off: it keeps its next slot, but the dispatcher does not fire it.
        """
        if not isinstance(trigger, BaseTrigger):
            raise ValueError(f"trigger must be a CronTrigger, IntervalTrigger or OnceTrigger, not {trigger!r:.60}.")
        old, now = self.spec, clock.now()
        self.spec = trigger.to_json()
        if self.spec == old:
            return
        moved = _slots_of(old) != _slots_of(self.spec)
        if not old or (moved and isinstance(trigger, OnceTrigger)):
            self.anchor, self.fired = now + timedelta(seconds=delay), 0
            # `start_at=timezone.now()` has passed by the time that it gets here.
            just_began = trigger.start_at and timedelta(0) < self.anchor - trigger.start_at < JUST_NOW
            self.next_at = self.definition.first_at(
                trigger.start_at if just_began and trigger.start_at else self.anchor
            )
        else:
            if moved:
                former = old if isinstance(old, dict) else {}
                unfired = self.next_at if former.get("kind") == "interval" else None
                self.anchor = self.last_slot or unfired or self.anchor
                self.fired = self.fired if former.get("times") == trigger.times else 0
            pending = self.next_at if self.next_at and not silent else None
            after = min(now, pending - INSTANT) if pending else now
            self.next_at = self._slot_after(max(after, self.anchor - INSTANT) if self.is_delayed else after)
        if self.next_at is None and (moved or not self.fired):
            self.spec = old
            raise ValueError(f"trigger would never fire: {trigger!r}.")
        self.problem = ""
        self.wake_at = None if silent else self.next_at

    def resume(self) -> None:
        """Go on from now, on the old phase, without saving. Only a one-time slot is made up for."""
        now = clock.now()
        try:
            trigger = self.definition
            if self.next_at and self.next_at <= now and not isinstance(trigger, OnceTrigger):
                self.next_at = self._slot_after(now)
        except ValueError:
            pass  # The dispatcher will meet the same error, and write it to `problem`.
        self.wake_at = self.next_at

    def _slot_after(self, moment: datetime) -> datetime | None:
        trigger = self.definition
        slot = trigger.next_after(moment)
        return slot.astimezone(UTC) if slot and self.fired < (trigger.times or self.fired + 1) else None

    def save(self, *args: Any, **kwargs: Any) -> None:
        super().save(*args, **kwargs)
        if self.wake_at and self.wake_at.timestamp() < clock.time() + 1:
            waking.wake(waking.DISPATCHER)

    @classmethod
    def fire(cls, firings: Sequence[tuple[Self, Due]]) -> None:
        """Enqueue the work of these slots, of which a row may have none. It runs in the dispatcher's transaction."""
        raise NotImplementedError

    @classmethod
    def timer(cls, lane: str) -> Timer:
        return Timer(cls.objects.all(), "wake_at", cls._advance, flag="problem", feeds=lane)

    @classmethod
    def _advance(cls, rows: list[Self]) -> None:
        now, slots = clock.now(), 0
        firings = []
        for row in rows:
            firings.append((row, due := row._take_due(now)))
            if (slots := slots + len(due.slots)) > SLOTS_AT_ONCE:
                break  # After an outage; the other rows are still due at the next pass.
        bulk.update(cls, [{name: getattr(row, name) for name in cls.PROGRESS} for row, _ in firings])
        cls.fire(firings)

    def _take_due(self, now: datetime) -> Due:
        due = self.definition.due(self.next_at or now, now, self.fired)
        if due.missed:
            name = type(self).__name__
            log.event("trigger.missed", "%s #%s missed %d slots", name, self.pk, due.missed, level=logging.WARNING)
        self.next_at = self.wake_at = due.next_at
        self.last_slot = due.slots[-1] if due.slots else self.last_slot
        self.fired += len(due.slots)
        self.missed += due.missed
        self.problem = ""
        return due


def _slots_of(spec: Any) -> Any:
    if not isinstance(spec, dict):
        return spec
    ignored = Recurrence.OPTIONS if spec.get("kind") == CronTrigger.kind else (*Recurrence.OPTIONS, "timezone")
    return {name: value for name, value in spec.items() if name not in ignored}
