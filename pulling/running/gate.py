"""Claims a provider's pulls and books their send times, in one transaction under its row's lock."""

import math
from typing import NamedTuple

from django.db.models import Count
from django.db.models.functions import Coalesce

from pulling import limits
from pulling.limits import Ledger, Limiter, Slot
from pulling.models import ProviderState
from pulling.provider import Provider, providers
from pulling.queueing import LANE
from pulling.running.sql import IS_OPEN
from scheduled_actions.conf import conf
from scheduled_actions.engine import claiming, clock
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.statements import on_postgresql

CONTENDED = 0.005
FULL = 0.02
SUSPECT = 2  # After this many crashes, a pull runs with no other beside it.


class Grant(NamedTuple):
    jobs: list[Claimed]
    slots: list[Slot]
    again_at: float | None = None  # When to ask again, if the provider's limits cut this claim short.
    closed: bool = False  # Paused or disabled.


class Gate:
    def __init__(self, name: str, *, offline: bool = False) -> None:
        self.name = name
        self.provider: type[Provider] = providers.defined.get(name, Provider)
        # Such a queue's pulls are only moved to that of the present name, so its old row must not hold them.
        self._former_name = name not in providers.defined and providers.find(name) is not None
        self.limiter = Limiter(limits.parse(self.provider.rate), conf().RATE_MARGIN, instant=offline)
        # With nothing to book, a claim that finds work needs no transaction around it.
        unlimited = not self.limiter.limited and self.provider.max_in_flight is None
        self._unmetered = unlimited and on_postgresql() and not offline
        self.missed: list[float] = []  # The starts of booked slots in which nothing was sent.
        self._row = ProviderState.objects.filter(name=name)

    def admit(self, who: claiming.Claimant, most: int, *, extra_slots: int = 0, lookahead: float = 0) -> Grant:
        """Claim up to `most` requests. `extra_slots`, for requests claimed before, are booked first."""
        if self._unmetered and most and (jobs := claiming.claim_with_twins(who, self.name, most, condition=IS_OPEN)):
            return Grant(jobs, [])
        with transaction():
            row = self._row.locked(skip=True).values_list("enabled", "paused_until", "next_slot", "buckets")
            if (state := row.first()) is None:  # It is locked, or new, or was an idle origin's and has been pruned.
                ProviderState.objects.named(self.name)
                state = row.first()
            if state is None:
                return Grant([], [], clock.time() + CONTENDED)
            enabled, paused_until, next_slot, buckets = state
            now = clock.time()
            if not self._former_name and (not enabled or (paused_until and paused_until.timestamp() > now)):
                return Grant([], [], paused_until.timestamp() if enabled and paused_until else math.inf, closed=True)

            ledger = Ledger(next_slot, buckets)
            # They are forgotten first: were a commit in doubt, refunding twice would go over the quota.
            missed, self.missed = self.missed, []
            self.limiter.refund(ledger, now, missed)
            room = self.limiter.room(ledger, now, lookahead)
            extra = int(min(extra_slots, room))
            seats = self._seats() if most and room > extra else math.inf
            count = int(min(most, room - extra, seats))
            jobs = claiming.claim_with_twins(who, self.name, count) if count > 0 else []
            requests = len({job.id if job.key is None else job.key for job in jobs})
            if requests > 1 and any(job.crashes >= SUSPECT for job in jobs):
                return Grant(jobs, [])  # They are handed back, to be claimed one by one.
            slots = self.limiter.book(ledger, clock.time(), extra + requests)
            if slots or missed:
                self._row.update(next_slot=ledger.next_slot, buckets=ledger.buckets)
            if extra + requests >= room:
                return Grant(jobs, slots, self.limiter.next_room(ledger, now, lookahead))
            return Grant(jobs, slots, now + FULL if requests >= seats else None)

    def _seats(self) -> float:
        if self.provider.max_in_flight is None:
            return math.inf
        flying = Job.objects.running().filter(lane=LANE, queue=self.name)
        return int(self.provider.max_in_flight - flying.aggregate(n=Count(Coalesce("key", "id"), distinct=True))["n"])
