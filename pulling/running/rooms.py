"""Weighs pulls against limits of any kind, each of which is seen as some room that is left."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from math import inf

from pulling.request import Priority
from pulling.running.states import Hold, State
from pulling.running.store import NO_PRIORITY, Wanted
from scheduled_actions.engine import ClaimedJob

URGENT = int(Priority.HIGH)  # Pulls of this priority, and more urgent ones, may use what is reserved.


@dataclass(slots=True)
class Room:
    state: State  # What it means when there is none.
    left: float
    opens_at: Callable[[float], float]  # Says when so much may be left.
    counts_cost: bool = False
    reserved: float = 0
    size: float = inf  # No pull needs more than this, whatever its cost.
    feeds: Collection[str] = ()  # If any are named, it is for those alone.

    def is_for(self, job: ClaimedJob) -> bool:
        return not self.feeds or job.code in self.feeds

    def needed(self, priority: int, cost: int = 1) -> float:
        return min((cost if self.counts_cost else 1) + (self.reserved if priority > URGENT else 0), self.size)

    def hold(self, priority: int, cost: int = 1) -> Hold | None:
        """Return None if a pull fits."""
        needed = self.needed(priority, cost)
        return Hold(self.state, self.opens_at(needed)) if self.left < needed else None

    def take(self, cost: int) -> None:
        self.left -= cost if self.counts_cost else 1


def narrow(wanted: Wanted, rooms: Sequence[Room]) -> Wanted:
    """Return the part of what is wanted that the rooms allow, if each pull costs 1."""
    for room in rooms:
        allowed = NO_PRIORITY if room.left < 1 else URGENT if room.left < 1 + room.reserved else None
        if room.feeds:
            if allowed is not None:
                feeds = {feed: min(allowed, wanted.by_feed.get(feed, allowed)) for feed in room.feeds}
                wanted = wanted._replace(by_feed={**wanted.by_feed, **feeds})
        elif room.left < wanted.pulls or allowed is not None:
            top = wanted.max_priority if allowed is None else min(allowed, wanted.max_priority)
            wanted = wanted._replace(pulls=int(max(min(wanted.pulls, room.left), 0)), max_priority=top)
    return wanted


def hold_on_all(rooms: Sequence[Room], priority: int, cost: int = 1) -> Hold | None:
    """Return the longest hold on such a pull of any feed."""
    holds = [hold for room in rooms if not room.feeds and (hold := room.hold(priority, cost))]
    return max(holds, key=lambda hold: hold.until, default=None)


def hold_on_some(rooms: Sequence[Room]) -> Hold | None:
    """Return the shortest hold on the pulls of particular feeds."""
    holds = [hold for room in rooms if room.feeds and (hold := room.hold(URGENT) or room.hold(URGENT + 1))]
    return min(holds, key=lambda hold: hold.until, default=None)
