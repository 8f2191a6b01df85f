"""Claims pulls and books their send times, for many providers in one transaction that locks their rows."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from pulling.models import AccountState, ProviderState
from pulling.queues import account_in, provider_in
from pulling.running.access import Access
from pulling.running.budget import COLUMNS, Budget, Rules
from pulling.running.logins import Login, Logins
from pulling.running.outages import NO_OUTAGE, Outage
from pulling.running.provider_limits import ProviderLimits
from pulling.running.rooms import URGENT, Room, hold_on_all, hold_on_some, narrow
from pulling.running.shares import Batch, InFlight, Share, count_in_flight
from pulling.running.states import Hold, State
from pulling.running.store import ANY_PRIORITY, Wanted, store
from pulling.running.turn_taking import TurnTaking
from pulling.transport import Slot
from scheduled_actions.engine import Claimant, ClaimedJob, Job, bulk, clock, db, queue

LOCKED_FOR = 0.005
IN_FLIGHT_FOR = 0.02
LOGIN_TAKES = 0.05


class ClaimRequest(NamedTuple):
    limits: ProviderLimits
    pulls: int
    slots: int = 0  # For pulls that were claimed before. They are booked first.
    lookahead: float = 0  # How many seconds ahead to book.
    slot_delay: float = 0  # The seconds that slots take from being booked to reaching the transport.
    max_priority: int = ANY_PRIORITY  # Leave the pulls that are less urgent than this.
    passed_over: Collection[str] = ()  # Leave the pulls of these queues.
    only_queue: str | None = None  # Leave the pulls of all others.


class Grant(NamedTuple):
    batches: Sequence[Batch] = ()
    slots: Sequence[Slot] = ()
    state: State = State.READY  # Any other is the shared limit that keeps it from giving more.
    until: float = 0  # When that limit may next have room.
    booked_at: float = 0
    outage: Outage = NO_OUTAGE
    logins: Sequence[Login] = ()
    moved_turns: bool = False  # The accounts next in line may have pulls, however few this has.
    emptied_the_line: bool = False  # But no account is left in line, so a further claim would find nothing.

    @property
    def jobs(self) -> list[ClaimedJob]:
        return self.batches[0].jobs if len(self.batches) == 1 else [job for each in self.batches for job in each.jobs]


def claim(requests: Sequence[ClaimRequest], max_bytes: int, logins: Logins, who: Claimant) -> list[Grant]:
    """Answer each request, in order. On PostgreSQL, the number of statements does not grow with theirs.

    Only a provider whose accounts have turns adds a few, however many those accounts are.
    """
    if new := [request.limits for request in requests if not request.limits.has_row]:
        ProviderState.objects.provide({each.name for each in new})
        for each in new:
            each.has_row = True
    grants = _claim_without_locks(requests, max_bytes, logins, who)
    if rest := [request for request in requests if request.limits.name not in grants]:
        with db.transaction():
            grants |= _claim_under_locks(rest, max_bytes, logins, who)
    return [grants[request.limits.name] for request in requests]


def _claim_without_locks(
    requests: Sequence[ClaimRequest], max_bytes: int, logins: Logins, who: Claimant
) -> dict[str, Grant]:
    """With nothing to count, a provider's row needs no lock. One that gives no pulls is asked again, to learn why."""
    wanted, accesses = {}, {}
    for request in requests:
        limits, held = request.limits, logins.cache.unexpired(request.limits.name, clock.time())
        is_plain = request.pulls and not (limits.counts_pulls or limits.has_turns or request.passed_over)
        if is_plain and (held or not limits.provider.has_credentials()):
            wanted[limits.name] = Wanted(request.pulls, request.max_priority, credentials_version=held and held.version)
            accesses[limits.name] = Access(credentials=held)
    found = store().claim_if_open(who, wanted, max_bytes)
    return {name: Grant([Batch(jobs, accesses[name])]) for name, jobs in found.items()}


def _claim_under_locks(requests: list[ClaimRequest], max_bytes: int, logins: Logins, who: Claimant) -> dict[str, Grant]:
    rows = _lock_rows([request.limits.name for request in requests], skip=True)
    # During a deploy, a cluster with older code books in the row of a provider's former name.
    former_names = [name for each in requests if each.limits.name in rows for name in each.limits.former_names]
    former_rows = _lock_rows(former_names, skip=False)
    now, grants, claims = clock.time(), {}, []
    for request in requests:
        name = request.limits.name
        if (row := rows.get(name)) is None:  # It is locked, or was an idle origin's and has been pruned.
            request.limits.has_row = False
            grants[name] = Grant(state=State.LOCKED, until=now + LOCKED_FOR)
            continue
        own_rows = [row, *(former_rows[each] for each in request.limits.former_names if each in former_rows)]
        each = _ProviderClaim(request, own_rows, logins, now)
        if not request.limits.is_former_name and (refusal := each.budget.refusal()):
            grants[name] = Grant(state=refusal.state, until=refusal.until)
        else:
            claims.append(each)

    capped = [name for each in claims if each.limits.provider.max_in_flight for name in each.names]
    reporting = [each.limits.name for each in claims if each.budget.allowances]
    in_flight = count_in_flight([*capped, *reporting], all_accounts_of=capped)
    shares = [share for each in claims for share in each.choose(in_flight)]
    found = store().claim(who, {share.queue: share.wanted for share in shares if share.wanted.pulls}, max_bytes)
    bulk.update(Job, [_unclaimed(job) for each in claims for job in each.accept(found)])
    grants |= {each.limits.name: each.book(who) for each in claims}
    bulk.update(ProviderState, [row for each in claims for row in each.budget.changes()])
    budgets = [share.budget for share in shares if share.budget and share.access.account is not None]
    bulk.update(AccountState, [row for budget in budgets for row in budget.changes()])
    return grants


def _lock_rows(names: list[str], *, skip: bool) -> dict[str, Any]:
    return {row.name: row for row in _locked_providers(names, skip=skip)}


@db.built_once(*COLUMNS, "name", "has_costs")
def _locked_providers(names: list[str], *, skip: bool) -> Any:
    return ProviderState.objects.filter(name__in=names).locked(skip=skip)


def _unclaimed(job: ClaimedJob) -> bulk.Values:
    state = Job.State.READY if account_in(job.queue) is None else Job.State.HELD
    return {"id": job.id, "state": state.value, **queue.UNCLAIMED}


class _ProviderClaim:
    """One provider's part in a claim, while its rows are locked: first `choose`, then `accept`, then `book`."""

    def __init__(self, request: ClaimRequest, rows: list[Any], logins: Logins, now: float) -> None:
        self.limits = limits = request.limits
        self.names = [limits.name, *limits.former_names]
        limiter = limits.counted_limiter if rows[0].has_costs else limits.limiter
        self.budget = Budget(rows, Rules(limiter, limits.provider.reserve, request.lookahead, limits.paced), now)
        self._request, self._logins, self._now = request, logins, now
        self._turns = TurnTaking(limits, logins.cache, now)
        self._rooms: list[Room] = []  # These hold for the pulls of all its accounts too.
        self._shares: list[Share] = []
        self._slots = 0
        self._has_met_costs = False

    def choose(self, in_flight: InFlight) -> list[Share]:
        request, budget, provider = self._request, self.budget, self.limits.provider
        self._refund_slots()
        self._rooms = budget.declared_rooms()
        # A counted limiter charges a further send when it renews the permit, and not when it gives the slot.
        for_slots = [room for room in self._rooms if not (room.counts_cost and budget.rules.limiter.counted)]
        self._slots = int(max(min([request.slots, *(room.left for room in for_slots)]), 0))
        for room in for_slots:
            room.left -= self._slots
        # An outage holds back the whole line at no cost, unless some accounts are at other addresses and may pass.
        if (
            budget.is_down
            and self.limits.has_turns
            and AccountState.objects.at_own_addresses(self.limits.name).exists()
        ):
            self._turns.at_providers_address = budget.probe_rooms
        else:
            self._rooms += budget.probe_rooms
        if provider.max_in_flight:
            flying = sum(feeds.total() for name, feeds in in_flight.items() if provider_in(name) in self.names)
            self._rooms.append(Room(State.AT_MAX_IN_FLIGHT, provider.max_in_flight - flying, self._after_a_request))

        own_rooms = budget.reported_rooms(in_flight[self.limits.name], self.limits.feeds)
        own_rooms += self._turns.at_providers_address
        self._own = Share(self.limits.name, None if self.limits.is_former_name else budget, own_rooms)
        wanted = narrow(Wanted(request.pulls, request.max_priority, {}, budget.probes_from_the_end), self._rooms)
        if wanted.pulls:
            if self.limits.has_own_pulls:
                self._own.find_credentials(provider, self._logins.cache, self._now)
            self._shares = self._turns.choose(self._own, wanted, request.passed_over, request.only_queue)
        return self._shares

    def accept(self, found: dict[str, list[ClaimedJob]]) -> list[ClaimedJob]:
        """Take the claimed jobs that the limits have room for, and return the rest."""
        refused, hold = [], None
        for share in self._shares:
            share.hold_by_provider = hold  # A costly pull is not passed by the cheap ones of later accounts.
            refused += share.accept(found.get(share.queue, []), self._rooms)
            hold = share.hold_by_provider
        limiter = self.budget.rules.limiter
        if limiter.limited and not limiter.counted and any(share.cost > share.pulls for share in self._shares):
            self._has_met_costs = True  # Slots cannot keep such pulls within a limit. The next claim counts them.
            for share in self._shares:
                refused += share.jobs
                share.jobs, share.pulls, share.cost, share.hold_by_provider = [], 0, 0, Hold(State.LOCKED, self._now)
        return refused

    def book(self, who: Claimant) -> Grant:
        budget, now = self.budget, clock.time()
        if sends := self._slots + (pulls := sum(share.pulls for share in self._shares)):
            # A slot that is over when it reaches the transport would be booked again and again, and nothing sent.
            earliest = now + self._request.slot_delay - budget.rules.limiter.width / 4
            budget.bookings.next_slot = max(budget.bookings.next_slot, earliest)
        slots = budget.book(sends, sum(share.cost for share in self._shares), now)
        if self._has_met_costs:
            self.limits.counted_limiter.begin_counting(budget.bookings)
            budget.note_bookings(has_costs=True)
        if pulls:
            budget.note_claimed()
        batches = [share.batch(budget, now) for share in self._shares if share.jobs]
        logins = self._turns.put_back(self._own, who, self._logins.room)
        hold = self._hold() or Hold(State.READY, 0)
        line = self._turns.has_moved_turns, self._turns.has_emptied_the_line
        return Grant(batches, slots, *hold, now, budget.outage, logins, *line)

    def _hold(self) -> Hold | None:
        """Return the shared limit that keeps the provider from giving more."""
        own = self._own
        if hold := next((share.hold_by_provider for share in self._shares if share.hold_by_provider), None):
            return hold
        if (hold := hold_on_all(self._rooms, URGENT)) or self._turns.visited or not self._request.pulls:
            return hold
        if own.needs_login:
            return Hold(State.LOGGING_IN, self._now + LOGIN_TAKES)
        if hold := own.hold or hold_on_all(own.rooms, URGENT):
            return hold
        if own.pulls == own.wanted.pulls > 0:
            return None
        return hold_on_all([*self._rooms, *own.rooms], URGENT + 1) or hold_on_some(own.rooms)

    def _refund_slots(self) -> None:
        # They are forgotten before the commit. If that were in doubt, refunding them twice would go over the quota.
        unused, self.limits.unused_slots = self.limits.unused_slots, []
        if unused and not self.budget.rules.limiter.counted:
            self.budget.rules.limiter.refund(self.budget.bookings, self._now, unused)
            self.budget.note_bookings()

    def _after_a_request(self, _: float) -> float:
        return self._now + IN_FLIGHT_FOR
