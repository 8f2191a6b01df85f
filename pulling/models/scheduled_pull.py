from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from django.db import models
from django.db.transaction import atomic

from logging_json.context import dump_context
from pulling.feed import Feed, Requests, feeds
from pulling.models.queued_pull import QueuedPull, stored_request
from pulling.queueing import LANE, tickets
from pulling.request import Request
from scheduled_actions import triggers
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import bulk, clock, queue, waking
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.recurrence import OPTIONS, PROGRESS, Recurrence
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet
from scheduled_actions.engine.storable import NAME_LENGTH, PATH_LENGTH, check_integer, check_json, check_name
from scheduled_actions.triggers import BaseTrigger, Due, IntervalTrigger, OnceTrigger
from scheduled_actions.triggers.options import to_moment

REF = "schedule:"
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
    ) -> "ScheduledPull":
        """Do the work of `Feed.schedule`."""
        key, wait = check_name(key, "key"), to_seconds(delay or 0, "delay")
        if requests is None and feed.scheduled_requests is Feed.scheduled_requests:
            raise ValueError(
                f"requests is required after the key, since {feed.__name__} has no scheduled_requests method."
            )
        stored = None if requests is None else check_json(tickets(feed, requests), "requests", limit=REQUESTS_BYTES)
        priority = None if priority is None else check_integer(priority, "priority")
        pace = _pace(every, trigger, times)
        with atomic():
            named = self.locked().filter(feed__in=feeds.names(feed.dotted_path), key=key).first()
            new = {"anchor": clock.now(), "seed": f"{feed.dotted_path}/{key}"}
            row = named or self.locked().get_or_create(feed=feed.dotted_path, key=key, defaults=new)[0]
            if row.next_at and not replace:
                return row
            if row.spec and (row.tickets, row.delay) != (stored, wait):
                _cancel_pulls([row])
            if not row.next_at or (row.tickets, row.delay) != (stored, wait) or (pace is None) != row.is_once:
                row.spec = {}
            if not row.spec or pace:
                row.follow(pace or OnceTrigger(clock.at(clock.time() + wait)), delay=wait, silent=not row.enabled)
            row.feed, row.tickets, row.delay, row.priority, row.context = (
                feed.dotted_path,
                stored,
                wait,
                priority,
                dump_context(),
            )
            row.save()
        return row

    def reschedule(
        self, *, every: Duration | None = None, trigger: BaseTrigger | None = None, priority: int | None = None
    ) -> int:
        """Change the pace, the priority or both. A new pace counts from the last tick, and keeps the old bounds."""
        pace = _pace(every, trigger, None)
        if pace is None and priority is None:
            raise ValueError("reschedule needs every, trigger or priority.")
        if priority is not None:
            priority = check_integer(priority, "priority")

        def change(rows: list[ScheduledPull]) -> None:
            for row in rows:
                if pace:
                    row.follow(_within_the_old_bounds(pace, row.spec), silent=not row.enabled)
                row.priority = row.priority if priority is None else priority
            _save(rows, "spec", "anchor", "priority")
            if priority is not None:
                waiting = Job.objects.filter(ref__in=[row.ref for row in rows]).exclude(state=Job.State.RUNNING)
                queue.rows(waiting.locked(skip=True).only("pk")).update(priority=priority)

        return self._each_batch(change)

    def cancel(self) -> int:
        """Delete these schedules, and cancel the pulls of theirs that wait."""

        def remove(rows: list[ScheduledPull]) -> None:
            bulk.delete(ScheduledPull.objects.filter(pk__in=[row.pk for row in rows]))
            _cancel_pulls(rows)

        return self.only("pk")._each_batch(remove)

    def delete(self) -> tuple[int, dict[str, int]]:
        count = self.cancel()
        return count, {self.model._meta.label: count}

    delete.queryset_only = True  # type: ignore[attr-defined]

    def disable(self) -> int:
        """Stop these ticking, and cancel the pulls of theirs that wait. Scheduling a key again leaves it disabled."""

        def silence(rows: list[ScheduledPull]) -> None:
            ScheduledPull.objects.filter(pk__in=[row.pk for row in rows]).update(enabled=False, wake_at=None)
            _cancel_pulls(rows)

        return self.filter(enabled=True).only("pk")._each_batch(silence)

    def enable(self) -> int:
        def resume(rows: list[ScheduledPull]) -> None:
            for row in rows:
                row.enabled = True
                row.resume()
            _save(rows, "enabled")

        return self.filter(enabled=False)._each_batch(resume)

    def pull_now(self) -> int:
        """Make one extra tick of each that is enabled, which leaves its pace as it is."""
        from pulling.running import ticks

        return self.filter(enabled=True)._each_batch(ticks.tick)

    def _each_batch(self, act: Callable[[list["ScheduledPull"]], None]) -> int:
        count = 0
        ids = list(self.values_list("pk", flat=True))
        rows = self.all() if not self.query.is_sliced else ScheduledPull.objects.all()
        with atomic():
            for first in range(0, len(ids), queue.BATCH):
                if batch := list(rows.filter(pk__in=ids[first : first + queue.BATCH]).order_by("pk").locked()):
                    act(batch)
                count += len(batch)
        return count


class ScheduledPull(Recurrence):
    """A feed's schedule under one key. The row goes when it is cancelled, or after its last tick."""

    feed = ExactCharField(max_length=PATH_LENGTH)
    key = ExactCharField(max_length=NAME_LENGTH, db_index=True)
    tickets = models.JSONField(
        null=True, help_text="Null if the feed supplies them. They may hold secrets: never show them."
    )
    priority = models.BigIntegerField(null=True, blank=True, help_text="Overrides the requests' own. Lower goes first.")
    delay = models.FloatField(default=0)
    enabled = models.BooleanField(default=True)
    error = models.TextField(default="", help_text="Why the feed supplied no requests at the last tick.")
    context = models.TextField(default="")

    objects: ClassVar[ScheduledPullingCache] = ScheduledPullingCache.as_manager()  # type: ignore[assignment]

    class Meta(Recurrence.Meta):
        default_permissions = ("view", "change", "delete")
        permissions = [
            ("toggle_scheduledpull", "Can enable and disable scheduled pull"),
            ("hasten_scheduledpull", "Can pull a schedule now"),
        ]
        constraints = [models.UniqueConstraint(fields=["feed", "key"], name="paceline_schedule_key")]

    def __str__(self) -> str:
        return self.key

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        return ScheduledPull.objects.filter(pk=self.pk).delete()

    @property
    def ref(self) -> str:
        return f"{REF}{self.pk}"

    @property
    def is_once(self) -> bool:
        return isinstance(self.spec, dict) and self.spec.get("kind") == OnceTrigger.kind

    @property
    def every(self) -> float | None:
        """The seconds between ticks, if the pace is an interval."""
        return self.spec.get("every") if isinstance(self.spec, dict) else None

    @property
    def requests(self) -> list[Request]:
        return [stored_request(self.feed, ticket["payload"]) for ticket in self.tickets or ()]

    def cancel(self) -> bool:
        return bool(ScheduledPull.objects.filter(pk=self.pk).cancel())

    @classmethod
    def fire(cls, firings: Sequence[tuple[Self, Due]]) -> None:
        from pulling.running import ticks

        ticks.tick([row for row, due in firings if due.slots])
        # A feed that supplies its requests is still to be shown the row; `SupplyLane` deletes that one.
        over = [row.pk for row, due in firings if not row.next_at and (row.tickets is not None or not due.slots)]
        bulk.delete(cls.objects.filter(pk__in=over))


def _pace(every: Duration | None, trigger: BaseTrigger | None, times: int | None) -> BaseTrigger | None:
    if every is not None and trigger is not None:
        raise ValueError("every and trigger cannot both be given.")
    if every is not None:
        return IntervalTrigger(every, times=times)
    if not isinstance(trigger, BaseTrigger | None):
        raise ValueError(f"trigger must be a CronTrigger, IntervalTrigger or OnceTrigger, not {trigger!r:.60}.")
    if trigger is None and times not in (None, 1):
        raise ValueError("times needs every or trigger.")
    return triggers.from_json(trigger.to_json() | {"times": times}) if trigger and times is not None else trigger


def _within_the_old_bounds(pace: BaseTrigger, old: Any) -> BaseTrigger:
    kept = {name: old[name] for name in (*OPTIONS, "start_at") if isinstance(old, dict) and name in old}
    if "start_at" in kept and to_moment(kept["start_at"], "start_at") <= clock.now():
        del kept["start_at"]  # It would only give the new pace a phase that is not the last tick's.
    return triggers.from_json(kept | pace.to_json())


def _save(rows: list[ScheduledPull], *names: str) -> None:
    bulk.update(ScheduledPull, [{name: getattr(row, name) for name in (*PROGRESS, *names)} for row in rows])
    waking.wake(waking.DISPATCHER)


def _cancel_pulls(rows: list[ScheduledPull]) -> None:
    refs = [row.ref for row in rows]
    QueuedPull.objects.filter(ref__in=refs).cancel()
    queue.cancel(Job.objects.filter(ref__in=refs).exclude(lane=LANE))
