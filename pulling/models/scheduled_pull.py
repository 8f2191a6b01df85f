from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from django.db import models
from django.db.transaction import atomic

from logging_json.context import dump_context
from pulling.feed import AccountOrInherited, Feed, Requests, feeds
from pulling.models import schedule_jobs, schedule_pace
from pulling.models.queued_pull import stored_requests
from pulling.models.schedule_ref import ScheduleRef
from pulling.queueing import JobTemplate, are_the_same, job_templates
from pulling.queues import account_in, queue_of
from pulling.request import Request
from scheduled_actions import standing
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import (
    ExactCharField,
    ExactJSONField,
    PrimaryQuerySet,
    Recurrence,
    bulk,
    clock,
    queue,
    storable,
    waking,
)
from scheduled_actions.triggers import BaseTrigger, Due, OnceTrigger

REQUESTS_BYTES = 10_000_000


class ScheduledPullingCache(PrimaryQuerySet["ScheduledPull"]):
    """Everything that is pulled on a schedule. Each verb returns the number of schedules that it changed."""

    def put(
        self,
        feed: type[Feed],
        key: str,
        requests: Requests | None,
        *,
        every: Duration | None,
        trigger: BaseTrigger | None,
        delay: Duration | None,
        times: int | None,
        priority: int | None,
        replace: bool,
        account: AccountOrInherited,
    ) -> "ScheduledPull":
        """Do the work of `Feed.schedule`."""
        key, wait = storable.check_name(key, "key"), to_seconds(delay or 0, "delay")
        if requests is None and feed.scheduled_requests is Feed.scheduled_requests:
            raise ValueError(
                f"requests is required after the key, since {feed.__name__} has no scheduled_requests method."
            )
        stored, owner = None, feed.account_for(account)
        if requests is not None:
            stored = storable.check_json(job_templates(feed, requests, account), "requests", limit=REQUESTS_BYTES)
            if len(owners := {account_in(template["queue"]) for template in stored} or {owner}) > 1:
                raise ValueError("requests have different accounts, and a schedule has only one.")
            (owner,) = owners
        identity = {"key": key, "account_digest": 0 if owner is None else storable.digest(owner.encode())}
        priority = None if priority is None else storable.check_integer(priority, "priority")
        pace = schedule_pace.from_options(every, trigger, times)
        with atomic():
            named = self.locked().filter(feed__in=feeds.names(feed.dotted_path), **identity).first()
            new = {"anchor": clock.now(), "seed": f"{queue_of(feed.dotted_path, owner)}/{key}", "account": owner}
            row = named or self.locked().get_or_create(feed=feed.dotted_path, **identity, defaults=new)[0]
            if mark := standing.mark():
                vars(row).update(mark)
                row.save(update_fields=mark)
            if row.next_at and not replace:
                return row
            row.code_values = row.code_values if row.next_at else None
            pace, priority = schedule_pace.under_overrides(row, pace, priority, wait)
            has_changed = row.delay != wait or not are_the_same(row.templates, stored)
            if row.spec and has_changed:
                schedule_jobs.cancel([row])
                row.generation, row.has_chains = row.generation + 1, False
            if not row.next_at or has_changed or (pace is None) != row.is_once:
                row.spec = {}
            if not row.spec or pace:
                row.follow(pace or OnceTrigger(clock.at(clock.time() + wait)), delay=wait, silent=not row.enabled)
            row.feed, row.templates, row.delay, row.priority, row.context = (
                feed.dotted_path,
                stored,
                wait,
                priority,
                dump_context(with_trace=row.is_once),
            )
            row.save()
        return row

    def reschedule(
        self,
        *,
        every: Duration | None = None,
        trigger: BaseTrigger | None = None,
        priority: int | None = None,
        override: bool = False,
    ) -> int:
        """Change the pace, the priority or both. A new pace counts from the last tick, and keeps the old bounds.

        With `override`, as for an operator, that lasts until `reset`, whatever the code asks for meanwhile.
        """
        pace = schedule_pace.from_options(every, trigger, None)
        if pace is None and priority is None:
            raise ValueError("reschedule needs every, trigger or priority.")
        if priority is not None:
            priority = storable.check_integer(priority, "priority")

        def change(rows: list[ScheduledPull]) -> None:
            for row in rows:
                schedule_pace.change(row, pace, priority, override=override)
            _save(rows, "spec", "anchor", "priority", "code_values")
            if priority is not None:
                schedule_jobs.pass_on_priorities(rows)

        return self._each_batch(change)

    def reset(self) -> int:
        """Give what an operator has set back to the code."""

        def change(rows: list[ScheduledPull]) -> None:
            with_priority = [row for row in rows if "priority" in row.overridden]
            for row in rows:
                schedule_pace.reset(row)
            _save(rows, "spec", "anchor", "priority", "code_values")
            schedule_jobs.pass_on_priorities(with_priority)

        return self.filter(code_values__isnull=False)._each_batch(change)

    def cancel(self, *, unless_standing: bool = False) -> int:
        """Delete these schedules, and cancel the pulls of theirs that wait.

        `unless_standing` leaves out those that a start would bring back, and raises if that leaves none.
        """
        rows = self.exclude(standing.condition()) if unless_standing else self
        if unless_standing and not rows.exists() and (first := self.first()):
            raise ValueError(
                f"{first.key} is set up by the code, so the next cluster to start would bring it back. Disable it."
            )

        def remove(rows: list[ScheduledPull]) -> None:
            bulk.delete(ScheduledPull.objects.filter(pk__in=[row.pk for row in rows]))
            schedule_jobs.cancel(rows)

        return rows.only("generation")._each_batch(remove)

    def delete(self) -> tuple[int, dict[str, int]]:
        count = self.cancel()
        return count, {self.model._meta.label: count}

    delete.queryset_only = True  # type: ignore[attr-defined]

    def disable(self) -> int:
        """Stop these ticking, and cancel the pulls of theirs that wait. Scheduling a key again leaves it disabled."""

        def silence(rows: list[ScheduledPull]) -> None:
            batch = ScheduledPull.objects.filter(pk__in=[row.pk for row in rows])
            batch.update(enabled=False, wake_at=None, generation=models.F("generation") + 1)
            schedule_jobs.cancel(rows)

        return self.filter(enabled=True).only("generation")._each_batch(silence)

    def enable(self) -> int:
        def resume(rows: list[ScheduledPull]) -> None:
            for row in rows:
                row.enabled = True
                row.resume()
            _save(rows, "enabled")

        return self.filter(enabled=False)._each_batch(resume)

    def pull_now(self) -> int:
        """Make one extra tick of each that is enabled, which leaves its pace as it is. Count those that queue any."""
        from pulling.schedules import ticks

        return self.filter(enabled=True)._each_batch(ticks.tick)

    def _each_batch(self, act: Callable[[list["ScheduledPull"]], int | None]) -> int:
        """`act` returns how many rows it changed, or None for all."""
        count = 0
        ids = list(self.values_list("pk", flat=True))
        rows = self.all() if not self.query.is_sliced else ScheduledPull.objects.all()
        with atomic():
            for first in range(0, len(ids), queue.BATCH):
                if batch := list(rows.filter(pk__in=ids[first : first + queue.BATCH]).order_by("pk").locked()):
                    count += len(batch) if (changed := act(batch)) is None else changed
        return count


class ScheduledPull(Recurrence):
    """A feed's schedule for one key and account. The row goes when it is cancelled, or after its last tick."""

    feed = ExactCharField(max_length=storable.PATH_LENGTH)
    key = ExactCharField(max_length=storable.NAME_LENGTH, db_index=True)
    account = ExactCharField(max_length=storable.NAME_LENGTH, null=True, db_index=True)
    account_digest = models.BigIntegerField(db_default=0, help_text="0 for none, since nulls are never equal.")
    stored_templates = ExactJSONField(
        null=True, db_column="tickets", help_text="They may hold secrets: never show them."
    )
    priority = models.BigIntegerField(null=True, blank=True, help_text="Overrides the requests' own. Lower goes first.")
    delay = models.FloatField(default=0)
    enabled = models.BooleanField(default=True)
    error = models.TextField(default="", help_text="Why the feed supplied no requests at the last tick.")
    context = models.TextField(default="")
    generation = models.BigIntegerField(
        default=0,
        db_default=0,
        help_text="Goes up when its pulls are cancelled, which tells those from the pulls of later ticks.",
    )
    has_chains = models.BooleanField(
        default=False, db_default=False, help_text="Whether a handler has added a pull to one of its own."
    )
    code_values = ExactJSONField(
        null=True, help_text="The `pace` and the `priority` that the code gives, of those that an operator has set."
    )
    set_up_at = models.DateTimeField(null=True, help_text="When a `cluster_started` receiver last set it up.")
    run_options = ExactJSONField(null=True, help_text="Of a sync's schedule: its keywords and `full_every`.")

    objects: ClassVar[ScheduledPullingCache] = ScheduledPullingCache.as_manager()  # type: ignore[assignment]

    class Meta(Recurrence.Meta):
        default_permissions = ("view", "change", "delete")
        permissions = [
            ("toggle_scheduledpull", "Can enable and disable scheduled pull"),
            ("hasten_scheduledpull", "Can pull a schedule now"),
        ]
        constraints = [models.UniqueConstraint(fields=["feed", "key", "account_digest"], name="paceline_schedule")]

    def __str__(self) -> str:
        owner, pace = self.feed.rpartition(".")[2], self.describe()
        owner += "" if self.account is None else f" for account {self.account}"
        return f"{self.key} of {owner}, {pace[:1].lower()}{pace[1:]}"

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        return ScheduledPull.objects.filter(pk=self.pk).delete()

    @property
    def templates(self) -> list[JobTemplate] | None:
        """What each tick queues, or None if the feed supplies the requests."""
        stored = self.stored_templates
        templates: list[JobTemplate] | None = stored["templates"] if isinstance(stored, dict) else stored
        return templates

    @templates.setter
    def templates(self, templates: list[JobTemplate] | None) -> None:
        # A release that knows no accounts cannot read the wrapped form, and so cannot send them without their account.
        self.stored_templates = templates if self.account is None else {"templates": templates}

    @property
    def ref(self) -> str:
        return str(ScheduleRef.of_row(self.pk, self.generation))

    @property
    def overridden(self) -> list[str]:
        """What an operator has set, which the code leaves alone."""
        return sorted(self.code_values or ())

    @property
    def is_delayed(self) -> bool:
        return self.delay > 0 and not self.last_slot

    @property
    def is_once(self) -> bool:
        return isinstance(self.spec, dict) and self.spec.get("kind") == OnceTrigger.kind

    @property
    def every(self) -> float | None:
        """The seconds between ticks, if the pace is an interval."""
        return self.spec.get("every") if isinstance(self.spec, dict) else None

    @property
    def requests(self) -> list[Request]:
        return stored_requests(self.feed, [template["payload"] for template in self.templates or ()], self.account)

    def cancel(self) -> bool:
        return bool(ScheduledPull.objects.filter(pk=self.pk).cancel())

    @classmethod
    def fire(cls, firings: Sequence[tuple[Self, Due]]) -> None:
        from pulling.schedules import ticks

        ticks.tick([row for row, due in firings if due.slots])
        # A feed that supplies its requests is still to be shown the row; `TickLane` deletes that one.
        over = [row.pk for row, due in firings if not row.next_at and (row.templates is not None or not due.slots)]
        bulk.delete(cls.objects.filter(pk__in=over))


def _save(rows: list[ScheduledPull], *names: str) -> None:
    bulk.update(ScheduledPull, [{name: getattr(row, name) for name in (*Recurrence.PROGRESS, *names)} for row in rows])
    waking.wake(waking.DISPATCHER)
