"""Holds each request of an account, or with a cost, to what its claim was charged.

A claim charges a request to its counted limits at the latest time that its *permit* allows. The transport writes it
only while that is open, and only once. The charge is then moved to the time of the write, or taken back if there was
none. A redirect needs a further permit, so its fetch comes back to wait for one.
"""

import math
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from pulling import turns
from pulling.models import AccountState, ProviderState
from pulling.running import rooms
from pulling.running.access import Access, Meter
from pulling.running.account_locks import lock_accounts
from pulling.running.budget import Budget, Rules, lock_providers
from pulling.transport import Fetch
from scheduled_actions.engine import ClaimedJob, Shift, bulk, clock, db
from scheduled_actions.engine.limits import PERMIT_SECONDS

SETTLE_EVERY = 0.05
ASK_AGAIN = 1.0  # For a fetch that waits, since other workers take charges back too.


class Correction(NamedTuple):
    queue: str
    meters: tuple[Meter, ...]
    cost: int
    charged_at: float
    written_at: float | None  # By `time.monotonic`.


class Permit:
    __slots__ = ("_charged_at", "_closes_at", "_issued_at", "_permits", "access", "cost", "queue")

    def __init__(self, permits: "Permits", job: ClaimedJob, access: Access, cost: int, asked_at: float) -> None:
        self._permits, self.queue, self.access, self.cost = permits, job.queue, access, cost
        self.open(access.charged_at, asked_at)

    def open(self, charged_at: float, asked_at: float) -> None:
        """`asked_at` is by `time.monotonic`, and no later than the charge."""
        self._issued_at, self._charged_at = asked_at, charged_at
        self._closes_at = asked_at + PERMIT_SECONDS if self.access.meters else math.inf

    def is_open(self) -> bool:
        return time.monotonic() < self._closes_at and self._permits.stopped_at.get(self.queue, 0) < self._issued_at

    def use(self) -> bool:
        if is_open := self.is_open():
            self.close(written_at=time.monotonic())
        return is_open

    def close(self, written_at: float | None = None) -> None:
        meters = self.access.meters
        if meters and self._closes_at:
            self._closes_at = 0
            if written_at is None or any(meter.limiter.moves_charges for meter in meters):
                correction = Correction(self.queue, meters, self.cost, self._charged_at, written_at)
                self._permits.corrections.append(correction)


class Permits:
    """One worker's. Other threads use `stop`, `corrections` and `stopped`; the rest is for its database thread."""

    def __init__(self) -> None:
        self.stopped_at: dict[str, float] = {}
        self.corrections: deque[Correction] = deque()
        self.stopped: deque[Fetch] = deque()  # Those that the transport gave back for want of a permit.
        self.waiting: dict[Fetch, float] = {}  # Those among them that cannot start afresh, with when to ask again.
        self._settled_at = 0.0

    def __bool__(self) -> bool:
        return bool(self.corrections or self.stopped or self.waiting)

    def stop(self, queue: str) -> None:
        """Close the permits that a queue has now, as when it has been throttled."""
        self.stopped_at[queue] = time.monotonic()

    def take_unsent(self) -> list[Fetch]:
        """Return the stopped fetches of which nothing was written. The others wait for new permits."""
        fetches = [self.stopped.popleft() for _ in range(len(self.stopped))]
        for fetch in fetches:
            fetch.tag.permit.close()
        self.waiting |= {fetch: 0 for fetch in fetches if fetch.stopped_hop.sent}
        return [fetch for fetch in fetches if not fetch.stopped_hop.sent]

    def withdraw(self, wanted: Callable[[Fetch], bool]) -> list[Fetch]:
        """Take back some of the fetches that wait for a permit."""
        taken = [fetch for fetch in self.waiting if wanted(fetch)]
        for fetch in taken:
            del self.waiting[fetch]
        return taken

    def store_corrections(self, shift: Shift) -> None:
        """Do so now, and renew no permit."""
        if corrections := self._take_corrections():
            shift.retry_until_connected(partial(_settle, corrections, (), self.corrections))

    def settle(self, shift: Shift) -> list[Fetch]:
        """Store the corrections and renew permits, if it is time to. Return the fetches that may now go on."""
        now = clock.monotonic()
        due = [fetch for fetch, ask_at in self.waiting.items() if ask_at <= now]
        if not (due or (self.corrections and now > self._settled_at + SETTLE_EVERY)):
            return []
        self._settled_at = now
        corrections = self._take_corrections()
        for fetch, until in shift.retry_until_connected(partial(_settle, corrections, due, self.corrections)).items():
            if until:
                self.waiting[fetch] = min(clock.to_monotonic(until), now + ASK_AGAIN)
            else:
                del self.waiting[fetch]
        return [fetch for fetch in due if fetch not in self.waiting]

    def _take_corrections(self) -> list[Correction]:
        return [self.corrections.popleft() for _ in range(len(self.corrections))]


def _settle(corrections: list[Correction], fetches: Sequence[Fetch], later: deque[Correction]) -> dict[Fetch, float]:
    """Return, for each fetch, 0 if its permit is open again, or else when it may be.

    The corrections of accounts whose rows others have locked are added to `later`.
    """

    def is_locked(meters: Iterable[Meter]) -> bool:
        return bool(busy) and any(meter.is_account and meter.row_id in busy for meter in meters)

    asked_at = time.monotonic()
    meters = [meter for each in (*corrections, *(fetch.tag.access for fetch in fetches)) for meter in each.meters]
    with db.transaction():
        (budgets, busy), now = _lock(meters), clock.time()
        # They are forgotten before the commit. If that were in doubt, making them twice could go over a limit.
        taken = [corrections.pop() for _ in range(len(corrections))]
        later.extend([each for each in taken if is_locked(each.meters)])
        _correct(budgets, made := [each for each in taken if not is_locked(each.meters)], now)
        _wake_refunded_accounts(made)
        answers = {
            fetch: now + SETTLE_EVERY if is_locked(fetch.tag.access.meters) else _renew(fetch, budgets, now, asked_at)
            for fetch in fetches
        }
        for model, is_account in ((ProviderState, False), (AccountState, True)):
            own = [budget for meter, budget in budgets.items() if meter[0] == is_account]
            bulk.update(model, [row for budget in own for row in budget.changes()])
    return answers


def _lock(meters: Iterable[Meter]) -> tuple[dict[tuple[bool, int], Budget], set[int]]:
    """Return the budgets of these meters, and the ids of the accounts whose rows others have locked."""
    limiters = {meter[:2]: meter.limiter for meter in meters}
    providers = lock_providers([row_id for is_account, row_id in limiters if not is_account])
    accounts, busy = lock_accounts([row_id for is_account, row_id in limiters if is_account])
    rows = {(False, row.id): row for row in providers} | {(True, row.id): row for row in accounts}
    return {key: Budget([row], Rules(limiters[key], 0, 0), clock.time()) for key, row in rows.items()}, busy


def _correct(budgets: dict[tuple[bool, int], Budget], corrections: list[Correction], now: float) -> None:
    amounts: defaultdict[tuple[tuple[bool, int], float], int] = defaultdict(int)
    for _, meters, cost, charged_at, written_at in corrections:
        for meter in meters:
            amounts[meter[:2], charged_at + meter.limiter.permit_seconds] -= cost
            if written_at is not None:
                amounts[meter[:2], math.ceil(clock.from_monotonic(written_at) * 200) / 200] += cost
    for (key, moment), amount in amounts.items():
        if budget := budgets.get(key):  # An account may have been removed.
            budget.rules.limiter.charge(budget.bookings, now, moment, amount)
            budget.note_bookings()


def _wake_refunded_accounts(corrections: list[Correction]) -> None:
    """A claim that still saw the charge may have put the account's turn off until the end of its limit's period."""
    refunds = [each for each in corrections if each.written_at is None]
    turns.add({each.queue: turns.AT_ONCE for each in refunds if any(meter.is_account for meter in each.meters)})


def _renew(fetch: Fetch, budgets: dict[tuple[bool, int], Budget], now: float, asked_at: float) -> float:
    permit: Permit = fetch.tag.permit
    own = [budgets[meter[:2]] for meter in permit.access.meters if meter[:2] in budgets]
    quotas = [room for budget in own for room in budget.declared_rooms() if room.counts_cost]
    if hold := rooms.hold_on_all(quotas, rooms.URGENT, permit.cost):
        return hold.until
    for budget in own:
        limiter = budget.rules.limiter
        limiter.charge(budget.bookings, now, now + limiter.permit_seconds, permit.cost)
        budget.note_bookings()
    permit.open(now, asked_at)
    return 0
