"""Lets each `id` that a sender gives to an event count once."""

from collections.abc import Iterable
from datetime import datetime

from scheduled_actions.engine import clock
from workflows.events import Stored
from workflows.models import EventId
from workflows.store import Writes


class SeenIds:
    """Which of some events' ids have counted. It takes no lock: only the one worker that is matching adds any."""

    def __init__(self, events: Iterable[Stored]) -> None:
        self._sent_at: dict[str, datetime] = {}  # By id: when the event that counted was sent.
        if ids := [event["id"] for event in events if event["id"] is not None]:
            self._sent_at.update(EventId.objects.filter(value__in=ids).values_list("value", "seen_at"))

    def add(self, event: Stored, writes: Writes) -> bool:
        """Count an event. Return False if another with its id has counted."""
        if event["id"] in self._sent_at:
            return False
        if event["id"] is not None:
            self._sent_at[event["id"]] = sent_at = clock.at(event["at"])
            writes.insert(EventId, {"value": event["id"], "seen_at": sent_at})
        return True

    def counted(self, event: Stored) -> bool:
        """Say whether an event that was given to `add` earlier is the one that counted, and not a repeat."""
        return event["id"] is None or self._sent_at.get(event["id"]) == clock.at(event["at"])
