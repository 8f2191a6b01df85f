"""What becomes of an event that a person sends, and why a queued one has not been taken."""

import re
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, NamedTuple

from django.db.models import Q

from scheduled_actions.operating import listing, words
from workflows import sending
from workflows.models import EventId, QueuedEvent, TimelineEntry, Waiting, WorkUnit

LOOKED_AT = 1000  # Near misses have no index, so they are sought among this many of the newest rows.
MOST_SHOWN = 10
ALIKE = 0.8
FATES = {
    "delivered": "Sent {event} to the {units} waiting for it.",
    "queued": "No unit waits for {event}, so it is queued for the next that does.",
    "dropped": "No unit waits for {event}, so it was dropped.",
    "ignored": "An event with that id has counted already, so {event} was ignored.",
}


class Sent(NamedTuple):
    event: str
    fate: str
    waiting: int

    def __str__(self) -> str:
        return FATES[self.fate].format(event=f"“{self.event}”", units=words.counted(self.waiting, "unit"))


def send(by: str, type: str, data: Any, *, queue: bool, key: str | None, id: str | None, expires: Any = None) -> Sent:
    """Matching is left to a worker, so the fate is judged by how things stand as it is sent."""
    payload = sending.payload_from(by, type, data, key, id, expires)
    waiting = WorkUnit.objects.waiting_for(type, key).count()
    is_repeat = id is not None and EventId.objects.filter(value=payload["event"]["id"]).exists()
    sending.post(payload, queue=queue)
    fate = "ignored" if is_repeat else "delivered" if waiting else "queued" if queue else "dropped"
    return Sent(str(QueuedEvent(type=type, key=key)), fate, waiting)


def difference(event: QueuedEvent, wait: Waiting) -> str | None:
    """Say how an event falls short of what a unit waits for, or return None if they have nothing in common."""
    if wait.type is None:
        return None
    if event.key == wait.key:
        if event.type == wait.type:
            return "A worker has yet to hand it over"
        return "The type differs" if event.key is not None or _types_are_alike(event.type, wait.type) else None
    if not _types_are_alike(event.type, wait.type):
        return None
    if event.key is None or wait.key is None:
        return "Only one has a key" if event.type == wait.type else None
    if _keys_are_alike(event.key, wait.key):
        return "The key differs" if event.type == wait.type else "The type and the key differ"
    return None


def units_near(event: QueuedEvent) -> list[tuple[WorkUnit, str]]:
    """Return the units that the event may have been meant for, each with why it has not taken it."""
    units = WorkUnit.objects.defer("state", "received", "context").order_by("-pk")
    newest = listing.first(units.filter(status=WorkUnit.Status.PAUSED), LOOKED_AT)
    awaited = {wait.type for unit in newest for wait in unit.waits if wait.type}
    types = [event.type, *sorted(awaited - {event.type})][:MOST_SHOWN]
    # With the status in the query, SQLite would read every paused unit.
    waiting = [unit for name in types for unit in units.waiting_for(name, event.key)[:MOST_SHOWN]]
    on_its_key = [unit for unit in waiting if unit.status == WorkUnit.Status.PAUSED]
    own = Q(key=event.key) | Q(subject_id=event.key)
    named = list(units.filter(own)[:MOST_SHOWN]) if event.key is not None else []
    found = {}
    for unit in (*named, *on_its_key, *newest):
        if why := next(filter(None, (difference(event, wait) for wait in unit.waits)), None):
            found[unit] = why
        elif unit in named:
            found[unit] = "It waits for something else" if unit.waits else f"It is {unit.status}"
    return list(found.items())[:MOST_SHOWN]


def events_near(unit: WorkUnit) -> list[tuple[QueuedEvent, str]]:
    """Return the queued events that may be meant for a unit, each with why it has not taken it."""
    had = TimelineEntry.objects.filter(unit=unit).values_list("received__key", flat=True)
    keys = {str(key) for key in (unit.key, unit.subject_id, *had, *(w.key for w in unit.waits)) if key is not None}
    found = []
    for event in QueuedEvent.objects.defer("data", "context").order_by("-pk")[:LOOKED_AT]:
        if why := next(filter(None, (difference(event, wait) for wait in unit.waits)), None):
            found.append((event, why))
        elif event.key in keys:
            found.append((event, "The unit does not wait for it now"))
    return found[:MOST_SHOWN]


@lru_cache(LOOKED_AT)
def _types_are_alike(one: str, other: str) -> bool:
    return one == other or SequenceMatcher(None, one.casefold(), other.casefold()).ratio() >= ALIKE


def _keys_are_alike(one: str, other: str) -> bool:
    """Keys that differ by a digit are mostly those of different things, so only whole words are compared."""
    shorter, longer = sorted((re.findall(r"[^\W\d_]+|\d+", key.casefold()) for key in (one, other)), key=len)
    return bool(shorter) and shorter in (longer[: len(shorter)], longer[-len(shorter) :])
