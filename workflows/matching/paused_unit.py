"""Decides whether one paused unit takes an event."""

from workflows.events import ENDED, RESERVED, TIMEOUT, Stored, channel
from workflows.models import WorkUnit

Address = tuple[str, str | None]  # An event's type and key.


class PausedUnit:
    """A paused unit that matching has locked. It goes on by the first of its branches to happen."""

    def __init__(self, unit: WorkUnit, has_queued: bool) -> None:
        self.unit = unit
        self.has_queued = has_queued  # An event that it waits for may be in the queue.
        self.branches: dict[Address, Stored] = {}  # Of those that wait for a time, only the earliest can win.
        self.deadline = float("inf")
        self.end: Stored | None = None  # The earliest end of work that it awaits, if that was before the deadline.
        for branch in unit.branches:
            if branch["type"] != TIMEOUT:
                self.branches[branch["type"], branch["key"]] = branch
            elif branch["at"] < self.deadline:
                self.branches[TIMEOUT, None], self.deadline = branch, branch["at"]

    @property
    def event_addresses(self) -> list[Address]:
        """The site's own events that it waits for, as opposed to times and ends."""
        return [address for address in self.branches if not address[0].startswith(RESERVED)]

    def waits_on_any(self, channels: set[int]) -> bool:
        return any(channel(*address) in channels for address in self.branches)

    def note_first_end(self, ends: dict[str, Stored]) -> None:
        """Set `end`, given an event for each job ref whose work has ended."""
        for kind, key in self.branches:
            if kind == ENDED and key in ends and self.takes(ends[key]):
                self.end = min(self.end or ends[key], ends[key], key=lambda end: end["at"])

    def takes(self, event: Stored) -> bool:
        """Judge by when things happened, not by when they are matched, so that an outage changes no outcome."""
        expired_before_pause = event.get("until") is not None and event["until"] < self.unit.changed_at.timestamp()
        latest = self.end["at"] if self.end else self.deadline
        return (event["type"], event["key"]) in self.branches and event["at"] <= latest and not expired_before_pause
