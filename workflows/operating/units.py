"""Units and events as people read them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from logging_json.masking import mask_data
from scheduled_actions.engine import Job, Ref, storable
from scheduled_actions.operating.editing import unmask
from scheduled_actions.operating.waiting import Waits
from workflows.events import ENDED, TIMEOUT, Event
from workflows.models import WorkUnit

COUNTED = 10_000


def open_counts() -> list[tuple[str, str, str, int]]:
    """Count the open units by status, class and step; of each status, only the first `COUNTED`."""
    counts: list[Any] = []
    for status in WorkUnit.OPEN:
        first = WorkUnit.objects.filter(status=status).order_by("name", "pk").values_list("name", "step")[:COUNTED]
        counts += [(status.value, *kind, count) for kind, count in sorted(Counter(first).items())]
    return counts


def note_waits(units: Sequence[Any]) -> None:
    """Give each unit its `step_waits_for`: what keeps its step from running, if it is not paused."""
    running = [unit.job_ref for unit in units if unit.status == WorkUnit.Status.RUNNING]
    steps = Job.objects.filter(ref__in=["", *running]).defer("payload", "context").order_by("pk")
    jobs, waits = {job.ref: job for job in steps}, Waits()
    for unit in units:
        unit.step_waits_for = waits.of(jobs.get(unit.job_ref))


def event_title(event: Event) -> str:
    if event.type == TIMEOUT:
        return "its time came"
    if event.type == ENDED:
        ref = Ref.parse(event.key)
        return f"{ref.kind.replace('syncrun', 'sync run')} #{ref.id} ended as {event.status}"
    title = str(event.type) if event.key is None else f"{event.type} ({event.key})"
    return f"{title}, sent by {event.sent_by}" if event.sent_by else title


def event_data(event: Event) -> Any:
    """Mask an event's data. A poll's result is left out, since it is a provider's answer."""
    return None if event.type == ENDED and Ref.kind_of(event.key) == "poll" else mask_data(event.data)


def corrected_data(units: Sequence[WorkUnit], typed: Any) -> Any:
    """Return what was typed for the event of one failed unit, with the secrets that were left masked."""
    if len(units) != 1 or not (event := units[0].failed_event):
        raise ValueError("data can be corrected for one unit at a time, which has failed on an event.")
    return storable.check_json(unmask(typed, event.data, "data"), "data")
