"""One queue's part in a claim: that of an account, or that of the provider's pulls with no account."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

import orjson
from django.db.models import Count, Q
from django.db.models.functions import Coalesce

from pulling import turns
from pulling.provider import Provider
from pulling.queues import AFTER_SEPARATOR, LANES, account_in, turn_queue_of
from pulling.running.access import Access, Meter
from pulling.running.attempt import twin_key
from pulling.running.budget import Budget
from pulling.running.credentials import CredentialCache
from pulling.running.outages import NO_OUTAGE, Outage
from pulling.running.rooms import URGENT, Room, hold_on_all, narrow
from pulling.running.states import Hold, State
from pulling.running.store import Wanted
from scheduled_actions.engine import ClaimedJob, Job

InFlight = defaultdict[str, Counter[str]]  # By queue, and then by feed.


class Batch(NamedTuple):
    """The jobs that a claim took from one queue, best first."""

    jobs: list[ClaimedJob]
    access: Access
    outage: Outage = NO_OUTAGE  # That of its account or provider.


class Share:
    def __init__(self, queue: str, budget: Budget | None, rooms: list[Room], base_url: str = "") -> None:
        """`rooms` are its own, beside the provider's. With no `budget`, its pulls are claimed only to be passed on."""
        self.queue, self.budget, self.rooms = queue, budget, rooms
        self.access = Access(account_in(queue), base_url=base_url)
        self.hold = (budget and budget.refusal()) or hold_on_all(rooms, URGENT)  # Why it is to give no more.
        self.needs_login = False
        self.wanted = Wanted(0)
        self.jobs: list[ClaimedJob] = []
        self.pulls = self.cost = 0  # Of those jobs, where twins count once.
        self.hold_by_provider: Hold | None = None  # If one of the provider's rooms refused a pull.

    @property
    def may_send(self) -> bool:
        return not (self.hold or self.needs_login)

    def find_credentials(self, provider: type[Provider], cache: CredentialCache, now: float) -> None:
        if self.hold or not (self.budget and provider.has_credentials()):
            return
        row = self.budget.row
        if held := cache.find(self.queue, provider, self.access.base_url or provider.base_url, row, now):
            self.access = self.access._replace(credentials=held)
        elif error := cache.error(self.queue, now):
            self.access = self.access._replace(login_error=error)
        elif row.login_retry_at and (retry_at := row.login_retry_at.timestamp()) > now:
            self.hold = Hold(State.DOWN, retry_at)
        else:
            self.needs_login = True

    def want(self, wanted: Wanted) -> None:
        from_the_end = wanted.from_the_end or bool(self.budget and self.budget.probes_from_the_end)
        self.wanted = narrow(wanted._replace(from_the_end=from_the_end), self.rooms)

    def accept(self, jobs: list[ClaimedJob], providers_rooms: Sequence[Room]) -> list[ClaimedJob]:
        """Take, in order, the claimed pulls that fit all rooms at their cost. Return the jobs of the rest."""
        if not (self.rooms or providers_rooms):
            self.jobs, self.pulls = jobs, len(set(map(twin_key, jobs)))
            return []
        sizes = [room.size for room in (*self.rooms, *providers_rooms) if room.counts_cost]
        self.access = self.access._replace(most_cost=min(sizes, default=inf))
        fits: dict[int, bool] = {}
        for job in jobs:
            if (key := twin_key(job)) not in fits:
                fits[key] = not (self.hold or self.hold_by_provider) and self._take(job, providers_rooms)
        self.jobs = [job for job in jobs if fits[twin_key(job)]]
        return [job for job in jobs if not fits[twin_key(job)]]

    def batch(self, providers: Budget, now: float) -> Batch:
        """Book an account's pulls in its own budget, and return them with all that it takes to send them."""
        if not (budget := self.budget):
            return Batch(self.jobs, self.access)
        meters = [Meter(False, providers.row.id, providers.rules.limiter)]
        is_account, is_probe = budget is not providers, providers.is_down and not self.access.base_url
        is_watched = bool(budget.allowances or budget.outage.failing_since)
        if is_account:
            budget.book(self.pulls, self.cost, now)
            budget.note_claimed()
            meters.append(Meter(True, budget.row.id, budget.rules.limiter))
        access = self.access._replace(
            account_id=budget.row.id if is_account else None,
            meters=tuple([meter for meter in meters if meter.limiter.counted and meter.limiter.limited]),
            charged_at=now,
            is_probe=is_probe,
            wants_answers=is_watched or (is_account and not budget.row.answered),
            waits_for_results=is_account and (is_watched or any(r.state is State.AT_MAX_IN_FLIGHT for r in self.rooms)),
        )
        return Batch(self.jobs, access, providers.outage if is_probe else budget.outage)

    def _take(self, job: ClaimedJob, providers_rooms: Sequence[Room]) -> bool:
        cost, own = cost_of(job), [room for room in self.rooms if room.is_for(job)]
        if cost > self.access.most_cost:  # It will fail unsent, and so needs no room.
            return True
        for room in own:
            if hold := room.hold(job.priority, cost):
                # Other feeds may pass a pull that a limit of its feed's holds back.
                self.hold = None if room.feeds and (self.pulls or room.left < 1) else hold
                return False
        if hold := hold_on_all(providers_rooms, job.priority, cost):
            self.hold_by_provider = hold
            return False
        for room in (*own, *providers_rooms):
            room.take(cost)
        self.pulls, self.cost = self.pulls + 1, self.cost + cost
        return True


def cost_of(job: ClaimedJob) -> int:
    with suppress(ValueError, TypeError, AttributeError):  # A payload that cannot be read fails later, for that.
        return int(orjson.loads(job.payload).get("cost", 1))
    return 1


def count_in_flight(queues: Sequence[str], *, all_accounts_of: Sequence[str] = ()) -> InFlight:
    """Count the claimed pulls of these queues, and of these providers' accounts. Twins count once."""
    counts: InFlight = defaultdict(Counter)
    wanted = Q(queue__in=queues)
    for name in all_accounts_of:
        wanted |= Q(queue__gt=turn_queue_of(name), queue__lt=name + AFTER_SEPARATOR)
    if queues or all_accounts_of:
        running = Job.objects.running().filter(wanted, lane__in=LANES).exclude(code=turns.CODE)
        for name, feed, count in running.values_list("queue", "code").annotate(
            n=Count(Coalesce("key", "id"), distinct=True)
        ):
            counts[name][feed] = count
    return counts
