"""Claims providers' pulls and books their send times, for many providers in one transaction under their rows' locks."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import Count
from django.db.models.functions import Coalesce

from pulling import limits
from pulling.limits import Ledger, Limiter
from pulling.models import ProviderState
from pulling.provider import Provider, providers
from pulling.queueing import LANE
from pulling.running import sql
from pulling.running.flight import twinship
from pulling.transport.slots import Slot
from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, claiming, clock, statements
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.statements import on_postgresql

CONTENDED = 0.005
FULL = 0.02
SUSPECT = 2  # After this many crashes, a pull runs with no other beside it.


class Gate:
    """What one worker knows of one provider's limits."""

    def __init__(self, name: str, *, offline: bool = False) -> None:
        self.name = name
        self.provider: type[Provider] = providers.defined.get(name, Provider)
        self.limiter = Limiter(limits.parse(self.provider.rate), conf().RATE_MARGIN, instant=offline)
        # With nothing to book, a claim that finds work needs no transaction around it.
        self.unmetered = not (self.limiter.limited or self.provider.max_in_flight or offline) and on_postgresql()
        self.missed: list[float] = []  # The starts of booked slots in which nothing was sent.
        self.has_row = False
        # Such a queue's pulls are only moved to that of the present name, so its old row must not hold them.
        self._former_name = name not in providers.defined and providers.find(name) is not None

    def closed_until(self, row: Any, now: float) -> float | None:
        if self._former_name:
            return None
        until = row.paused_until.timestamp() if row.paused_until else now
        return math.inf if not row.enabled else until if until > now else None


class Ask(NamedTuple):
    gate: Gate
    most: int  # Requests to claim.
    extra_slots: int = 0  # For requests claimed before. They are booked first.
    lookahead: float = 0
    handover: float = 0  # The seconds that slots take from being booked to reaching the line.


class Grant(NamedTuple):
    jobs: list[Claimed]
    slots: list[Slot]
    again_at: float | None = None  # When to ask again, if the provider's limits cut this claim short.
    closed: bool = False  # Paused or disabled.
    booked_at: float = 0


def admit(asks: Sequence[Ask], who: Claimant) -> list[Grant]:
    """Answer each ask, in order. On PostgreSQL, the number of statements does not grow with theirs."""
    if new := [ask.gate for ask in asks if not ask.gate.has_row]:
        ProviderState.objects.provide({gate.name for gate in new})
        for gate in new:
            gate.has_row = True
    found = _claim(who, {ask.gate.name: ask.most for ask in asks if ask.gate.unmetered}, cleared=False)
    grants = {name: Grant(jobs, []) for name, jobs in found.items()}
    if rest := [ask for ask in asks if ask.gate.name not in grants]:
        with transaction():
            grants |= _admit_under_locks(rest, who)
    return [grants[ask.gate.name] for ask in asks]


def _admit_under_locks(asks: list[Ask], who: Claimant) -> dict[str, Grant]:
    states = ProviderState.objects.filter(name__in=[ask.gate.name for ask in asks]).locked(skip=True)
    columns = "id", "name", "enabled", "paused_until", "next_slot", "buckets"
    rows = {row.name: row for row in states.values_list(*columns, named=True)}
    now, grants, bookings = clock.time(), {}, {}
    for ask in asks:
        gate = ask.gate
        if (row := rows.get(gate.name)) is None:  # It is locked, or was an idle origin's and has been pruned.
            gate.has_row = False
            grants[gate.name] = Grant([], [], now + CONTENDED)
        elif (until := gate.closed_until(row, now)) is not None:
            grants[gate.name] = Grant([], [], until, closed=True)
        else:
            bookings[gate.name] = Booking(ask, row, now)
    flying = _flying([name for name, booking in bookings.items() if booking.needs_seats])
    wanted = {name: booking.allowance(flying.get(name, 0)) for name, booking in bookings.items()}
    found = _claim(who, wanted, cleared=True)
    grants |= {name: booking.grant(found.get(name, [])) for name, booking in bookings.items()}
    bulk.update(ProviderState, [booking.row() for booking in bookings.values() if booking.changed])
    return grants


class Booking:
    """One provider's part in a claim, while its row is locked."""

    def __init__(self, ask: Ask, row: Any, now: float) -> None:
        self._ask, self._id, self._now, self._limiter = ask, row.id, now, ask.gate.limiter
        self._ledger = Ledger(row.next_slot, row.buckets)
        # They are forgotten first: were a commit in doubt, refunding twice would go over the quota.
        missed, ask.gate.missed = ask.gate.missed, []
        self._limiter.refund(self._ledger, now, missed)
        self.changed = bool(missed)
        self._room = self._limiter.room(self._ledger, now, ask.lookahead)
        self._extra = int(min(ask.extra_slots, self._room))
        may_claim = ask.most and self._room > self._extra
        self._seats = (ask.gate.provider.max_in_flight if may_claim else None) or math.inf

    @property
    def needs_seats(self) -> bool:
        return self._seats < math.inf

    def allowance(self, flying: int) -> int:
        self._seats -= flying
        return int(min(self._ask.most, self._room - self._extra, self._seats))

    def grant(self, jobs: list[Claimed]) -> Grant:
        requests = len(set(map(twinship, jobs)))
        if requests > 1 and has_suspect(jobs):
            return Grant(jobs, [])  # They are handed back, to be claimed one by one.
        now, count = clock.time(), self._extra + requests
        if count:
            # A slot that is over by the time the line has it would be booked again and again, and nothing sent.
            earliest = now + self._ask.handover - self._limiter.width / 4
            self._ledger.next_slot = max(self._ledger.next_slot, earliest)
        slots = self._limiter.book(self._ledger, now, count)
        self.changed |= bool(slots)
        return Grant(jobs, slots, self._again_at(requests), booked_at=now)

    def _again_at(self, requests: int) -> float | None:
        if self._extra + requests >= self._room:
            return self._limiter.next_room(self._ledger, self._now, self._ask.lookahead)
        return self._now + FULL if requests >= self._seats else None

    def row(self) -> bulk.Values:
        return {"id": self._id, "next_slot": self._ledger.next_slot, "buckets": self._ledger.buckets}


def has_suspect(jobs: Sequence[Claimed]) -> bool:
    return any(job.crashes >= SUSPECT for job in jobs)


def _flying(names: list[str]) -> dict[str, int]:
    if not names:
        return {}
    running = Job.objects.running().filter(lane=LANE, queue__in=names)
    return dict(running.values_list("queue").annotate(n=Count(Coalesce("key", "id"), distinct=True)))


def _claim(who: Claimant, wanted: dict[str, int], *, cleared: bool) -> dict[str, list[Claimed]]:
    """Claim up to so many requests of each queue, with their twins.

    `cleared` says that the caller holds these providers' rows, and has seen that they are open. Only PostgreSQL can
    claim without that.
    """
    wanted = {name: most for name, most in wanted.items() if most > 0}
    if not wanted:
        return {}
    if not on_postgresql():
        return {name: claiming.claim_with_twins(who, name, most) for name, most in wanted.items()}
    text, found = bulk.dumps(wanted), defaultdict(list)
    take = sql.claim.given(wanted=text, cleared=cleared, now=clock.time(), **who._asdict())
    jobs = map(Claimed._make, statements.run(sql.lock_queues.given(wanted=text), take))
    for job in claiming.in_order(jobs):
        found[job.queue].append(job)
    return found
