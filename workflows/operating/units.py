"""Units and events as people read them."""

from collections import Counter
from typing import Any

from logging_json.masking import mask_data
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


def event_title(event: Event) -> str:
    if event.type == TIMEOUT:
        return "its time came"
    if event.type == ENDED:
        return f"{str(event.key).replace(':', ' #')} ended as {event.status}"
    return str(event.type) if event.key is None else f"{event.type} ({event.key})"


def event_data(event: Event) -> Any:
    """Mask an event's data. A poll's result is left out, since it is a provider's answer."""
    return None if event.type == ENDED and str(event.key).startswith("poll:") else mask_data(event.data)
