from typing import Any

from workflows.events import ENDED, RESERVED, TIMEOUT, Stored, channel
from workflows.models import WorkUnit


class Sleeper:
    """A paused unit, locked for matching."""

    def __init__(self, unit: WorkUnit, has_queued: bool) -> None:
        self.unit, self.has_queued = unit, has_queued
        self.branches: dict[tuple[str, Any], Stored] = {}  # By type and key. Of its times, only the first can come.
        self.deadline = float("inf")
        self.end: Stored | None = None  # The first end of awaited work, if it came in time.
        for branch in unit.branches:
            if branch["type"] != TIMEOUT:
                self.branches[branch["type"], branch["key"]] = branch
            elif branch["at"] < self.deadline:
                self.branches[TIMEOUT, None], self.deadline = branch, branch["at"]

    @property
    def channels(self) -> list[int]:
        return [channel(*address) for address in self.branches]

    @property
    def wants_events(self) -> bool:
        return any(not kind.startswith(RESERVED) for kind, _ in self.branches)

    def note_first_of(self, ends: dict[str, Stored]) -> None:
        for kind, key in self.branches:
            if kind == ENDED and key in ends and self.takes(ends[key]):
                self.end = min(self.end or ends[key], ends[key], key=lambda end: end["at"])

    def takes(self, event: Stored) -> bool:
        """Judge by when things happened, not by when they are matched, so that an outage changes no outcome."""
        expired = event.get("until") is not None and event["until"] < self.unit.changed_at.timestamp()
        latest = self.end["at"] if self.end else self.deadline
        return (event["type"], event["key"]) in self.branches and event["at"] <= latest and not expired
