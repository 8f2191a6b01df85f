from typing import Any

from workflows.events import TIMEOUT, Stored, channel
from workflows.models import WorkUnit


class Sleeper:
    """A paused unit, locked for matching."""

    def __init__(self, unit: WorkUnit, has_queued: bool) -> None:
        self.unit, self.has_queued = unit, has_queued
        self.branches: dict[tuple[str, Any], Stored] = {}  # By type and key. Of its times, only the first can come.
        self.deadline = float("inf")
        for branch in unit.branches:
            if branch["type"] != TIMEOUT:
                self.branches[branch["type"], branch["key"]] = branch
            elif branch["at"] < self.deadline:
                self.branches[TIMEOUT, None], self.deadline = branch, branch["at"]

    @property
    def channels(self) -> list[int]:
        return [channel(*address) for address in self.branches]

    def takes(self, event: Stored) -> bool:
        """Judge by when things happened, not by when they are matched, so that an outage changes no outcome."""
        expired = event.get("until") is not None and event["until"] < self.unit.changed_at.timestamp()
        return (event["type"], event["key"]) in self.branches and event["at"] <= self.deadline and not expired
