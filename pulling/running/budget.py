"""What the locked row of a provider or an account allows a claim, and what that claim then writes to it."""

import math
from collections import Counter
from collections.abc import Collection, Sequence, Set
from functools import partial
from typing import Any, NamedTuple

from pulling import allowances
from pulling.allowances import Allowance
from pulling.models import ProviderState
from pulling.running.outages import Outage
from pulling.running.rooms import Room
from pulling.running.states import Hold, State
from pulling.transport import Slot
from scheduled_actions.engine import bulk, clock, db, limits
from scheduled_actions.engine.limits import Bookings, Limiter

# Those of `SendingState` that a claim reads.
COLUMNS = (
    *("id", "enabled", "paused_until", "next_slot", "buckets", "allowances", *Outage._fields),
    *("credentials", "credentials_version", "login_failing_since", "login_retry_at"),
)
FEW = 4  # The most requests in flight while nothing is known of what is left.


class Rules(NamedTuple):
    limiter: Limiter
    reserve: float
    lookahead: float  # How many seconds ahead to book.
    has_peers: bool = True  # Whether other workers may be sending too.


class Budget:
    """Ask for its rooms, take pulls from them, `book` those, and store the `changes`."""

    def __init__(self, rows: Sequence[Any], rules: Rules, now: float) -> None:
        """`rows` has `COLUMNS`. Any after the first are under former names, and get the same bookings."""
        self.row, self.rules, self.outage = rows[0], rules, Outage.of(rows[0])
        self.bookings = Bookings.merged([Bookings(row.next_slot, row.buckets) for row in rows])
        self.allowances = allowances.from_json(self.row.allowances)
        self.is_down = self.outage.is_down(now)
        self._rows, self._now = rows, now
        self._reported: dict[str, tuple[Room, float]] = {}  # By allowance: its room, and what that had at first.
        self._changes: bulk.Values = {}
        # While it is down, there is room for one pull, when that is due.
        self._may_probe = self.is_down and now >= (self.outage.probe_at or 0)
        self.probe_rooms = [Room(State.DOWN, self._may_probe, lambda _: self.outage.probe_at or 0)] * self.is_down

    def refusal(self) -> Hold | None:
        if not self.row.enabled:
            return Hold(State.DISABLED, math.inf)
        until = self.row.paused_until.timestamp() if self.row.paused_until else 0
        return Hold(State.PAUSED, until) if until > self._now else None

    def declared_rooms(self) -> list[Room]:
        """Return those of its rates and quotas."""
        limiter, bookings, now, lookahead = self.rules.limiter, self.bookings, self._now, self.rules.lookahead
        rooms = [
            Room(
                State.QUOTA_SPENT,
                quota.requests - limiter.used(bookings, quota, now),
                partial(limiter.frees_at, bookings, quota, now),
                counts_cost=True,
                reserved=self._reserved(quota.requests) if quota.is_quota else 0,
                size=quota.requests,
            )
            for quota in limiter.quotas
        ]
        if limiter.spacing:
            slots = limiter.free_slots(bookings, now, lookahead)
            rooms.append(Room(State.RATE_LIMITED, slots, lambda _: bookings.next_slot - lookahead / 2))
        return rooms

    @property
    def probes_from_the_end(self) -> bool:
        """Probes come from both ends of a queue in turn, in case it is only the URLs at one end that are broken."""
        return self.is_down and self.outage.failures % 2 == 1

    def reported_rooms(self, in_flight: Counter[str], all_feeds: Set[str]) -> list[Room]:
        """Return what responses have said is left, less what is `in_flight` for each feed."""
        for name, allowance in self.allowances.items():
            room = self._room_of(allowance, sum(in_flight[feed] for feed in allowance.feeds or in_flight))
            self._reported[name] = room, room.left
        rooms = [room for room, _ in self._reported.values()]
        # Where limits name resources, nothing is known of a feed's until it has had an answer.
        if (known := {feed for each in self.allowances.values() for feed in each.feeds}) and (new := all_feeds - known):
            left, soon = FEW - sum(in_flight[feed] for feed in new), self._now + allowances.ALL_TOLD_AFTER
            rooms.append(Room(State.ALLOWANCE_SPENT, left, lambda _: soon, feeds=new))
        return rooms

    def book(self, sends: int, cost: int, now: float) -> list[Slot]:
        """Book so many sends, which may include further ones of pulls that were claimed before."""
        if slots := self.rules.limiter.book(self.bookings, now, sends, cost):
            self.note_bookings()
        return slots

    def note_claimed(self) -> None:
        """Note that pulls were taken from the rooms."""
        if self._may_probe and not self.probe_rooms[0].left:
            self.outage = self.outage.after_probe(self._now)
            self._changes |= {"probe_at": clock.at(self.outage.probe_at or 0), "failures": self.outage.failures}
        for name, (room, at_first) in self._reported.items():
            if room.left < at_first:
                self.allowances[name] = self.allowances[name]._replace(claimed_at=self._now, left_by_claim=room.left)
                self._changes["allowances"] = allowances.to_json(self.allowances)

    def note_bookings(self, **other_changes: Any) -> None:
        self._changes |= vars(self.bookings) | other_changes

    def changes(self) -> list[bulk.Values]:
        return [{"id": row.id} | self._changes for row in self._rows] if self._changes else []

    def _room_of(self, allowance: Allowance, in_flight: int) -> Room:
        now, soon = self._now, self._now + allowances.ALL_TOLD_AFTER
        left = min(allowance.remaining - in_flight, allowance.left(now, math.inf) if self.rules.has_peers else math.inf)
        reserved = self._reserved(allowance.size)
        if allowance.has_reset(now) and allowance.is_recent(now) and left - reserved > FEW:
            return Room(State.ALLOWANCE_SPENT, left, lambda _: soon, True, reserved, feeds=allowance.feeds)
        if allowance.has_reset(now):  # One request at a time asks what is left now, until one is answered.
            left = min(FEW - in_flight, allowance.left(now, 1) if self.rules.has_peers else 1)
            return Room(State.ALLOWANCE_SPENT, left, lambda _: soon, feeds=allowance.feeds)

        def opens_at(needed: float) -> float:
            is_spent = allowance.remaining < needed or not self.rules.has_peers
            return allowance.resets_at if is_spent else min(allowance.resets_at, soon)

        return Room(State.ALLOWANCE_SPENT, left, opens_at, True, reserved, feeds=allowance.feeds)

    def _reserved(self, size: float) -> int:
        return limits.reserved(size, self.rules.reserve)


@db.built_once(*COLUMNS)
def lock_providers(ids: Collection[int]) -> Any:
    """Lock providers' rows in the order of their ids, waiting for any that others have, and return them."""
    return ProviderState.objects.filter(pk__in=ids).order_by("pk").locked()
