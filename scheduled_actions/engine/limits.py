"""Rate limits: reading them, and booking send times under them. No database is involved."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

Slot = tuple[float, float]  # The first and the last moment at which one send may be made.

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
QUOTA_PERIOD = 60  # From this many seconds up, a limit allows bursts.
BUCKETS = 60
SLOT_SHARE = 2 / 3  # Of the margin. The rest is left for the network's jitter.
WIDEST_SLOT = 30.0
PERMIT_SECONDS = 15.0  # How long a request that was counted at its claim may take to be written.
_RATE = re.compile(r"([0-9]{1,15})/([0-9]{0,6})(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)")


class Limit(NamedTuple):
    requests: int
    period: int
    text: str

    @property
    def is_quota(self) -> bool:
        return self.period >= QUOTA_PERIOD


@dataclass
class Bookings:
    """What has been booked: the next free send time, and for each quota's period its [bucket's end, count] pairs."""

    next_slot: float
    buckets: dict[str, list[list[float]]]

    @classmethod
    def merged(cls, copies: Sequence["Bookings"]) -> "Bookings":
        """Join copies that were once equal, and of which some may have had more booked since."""
        if len(copies) == 1:
            return copies[0]
        counts: defaultdict[str, dict[float, float]] = defaultdict(dict)
        for copy in copies:
            for period, buckets in copy.buckets.items():
                counts[period] |= {end: max(count, counts[period].get(end, 0)) for end, count in buckets}
        merged = {period: [[*bucket] for bucket in sorted(ends.items())] for period, ends in counts.items()}
        return cls(max(copy.next_slot for copy in copies), merged)


def reserved(size: float, share: float) -> int:
    """Return how much of a limit is kept for urgent pulls."""
    return int(size * share + 1e-9)


def parse(rate: str | Sequence[str] | None, field: str = "rate") -> tuple[Limit, ...]:
    rates = rate if isinstance(rate, list | tuple) else () if rate is None else (rate,)
    return tuple(_parse(str(text), field) for text in rates)


@lru_cache(maxsize=1024)
def _parse(text: str, field: str) -> Limit:
    match = _RATE.fullmatch(
        re.sub(r"\s*/\s*|(?<=[0-9])\s+(?=[a-z])", lambda gap: gap[0].strip(), text[:100].strip().lower())
    )
    if len(text) > 100 or not match or not int(match[1]) or not int(match[2] or 1):
        raise ValueError(
            f'{field} {text!r:.60} must be like "500/s", "100/15m" or "100000/d", with whole numbers above 0.'
        )
    return Limit(int(match[1]), int(match[2] or 1) * UNITS[match[3][0]], match[0])


class Limiter:
    """Spaces sends evenly under short limits, and counts them in buckets under quotas.

    A send stays inside its slot, and any `requests + 1` slots span more than a period from the end of the first to the
    start of the last. So no window of one period holds more sends than the limit.

    That needs sends of equal cost, any of which may use any slot. Where they differ, or belong to accounts, a limiter
    is `counted`: short limits are counted in buckets too, and each send is charged at the latest time that its permit
    allows. Spacing then only keeps the pace even.
    """

    def __init__(self, limits: Sequence[Limit], margin: float, *, instant: bool = False, counted: bool = False) -> None:
        """With `instant`, for tests whose clock stands still, sends take no time and only quotas apply."""
        paced = [limit for limit in limits if not limit.is_quota and not instant]
        self.quotas = [limit for limit in limits if limit.is_quota or (counted and limit in paced)]
        self.limited, self.counted = bool(self.quotas or paced), counted
        self.spacing = max((limit.period * (1 + margin) / limit.requests for limit in paced), default=0.0)
        widths = [(limit.requests * self.spacing - limit.period) * SLOT_SHARE for limit in paced]
        widths += [limit.period / BUCKETS for limit in limits if limit.is_quota]
        self.width = 0.0 if instant else min([WIDEST_SLOT, *widths])
        self.permit_seconds = 0.0 if instant else PERMIT_SECONDS
        # Whether a charge is worth moving to the time at which its request was really written.
        self.moves_charges = any(quota.period < 100 * self.permit_seconds for quota in self.quotas)
        self._jitter = 0.0 if instant else margin

    def free_slots(self, bookings: Bookings, now: float, lookahead: float) -> float:
        """Return how many sends the spacing lets start within the lookahead."""
        ahead = now + lookahead - max(now, bookings.next_slot)
        return max(ahead // self.spacing + 1, 0) if self.spacing else math.inf

    def frees_at(self, bookings: Bookings, quota: Limit, now: float, needed: float) -> float:
        """Return when so much of a quota may next be free."""
        lacking, moment = needed - quota.requests + self.used(bookings, quota, now), now
        for end, count in self._live(bookings, quota, now):
            if lacking <= 0:
                break
            is_to_be_moved = self.counted and self.moves_charges and end > now + quota.period / BUCKETS
            lacking, moment = lacking - count, (now if is_to_be_moved else end) + quota.period + self._jitter
        return moment

    def spent_at(self, bookings: Bookings, quota: Limit, now: float, pace: float) -> float | None:
        """Return when so many sends a second would use a quota up, as the earlier ones leave it, or None if never."""
        left: float = quota.requests - self.used(bookings, quota, now)
        for end, count in self._live(bookings, quota, now):
            if pace * min(end + quota.period - now, quota.period) > left:
                break
            left += count
        return now + left / pace if pace and pace * quota.period >= left else None

    def spent(self, bookings: Bookings, now: float) -> list[Limit]:
        """Return the quotas that are used up."""
        return [quota for quota in self.quotas if self.used(bookings, quota, now) >= quota.requests]

    def book(self, bookings: Bookings, now: float, count: int, cost: int = 0) -> list[Slot]:
        """Return slots for so many sends. A counted limiter charges `cost` for them, and any other one for each."""
        if not (count and self.limited):
            return []
        first = max(now, bookings.next_slot) if self.spacing else now
        slots = [(start := first + index * self.spacing, start + self.width) for index in range(count)]
        bookings.next_slot = first + max(count, cost) * self.spacing
        if self.counted:
            self.charge(bookings, now, now + self.permit_seconds, cost)
        else:
            self.charge(bookings, now, slots[-1][1], count)
        return slots

    def charge(self, bookings: Bookings, now: float, at: float, amount: int) -> None:
        """Count so much as sent at a moment. A negative amount takes back what was charged for the same moment."""
        for quota in self._one_of_each_period():
            size, counts = quota.period / BUCKETS, {each[0]: each[1] for each in self._live(bookings, quota, now)}
            end = round(math.ceil(at / size) * size, 6)
            counts[end] = counts.get(end, 0) + amount
            buckets = [[end, count] for end, count in sorted(counts.items()) if count > 0]
            bookings.buckets = bookings.buckets | {str(quota.period): buckets}

    def begin_counting(self, bookings: Bookings) -> None:
        """Take over from a limiter that was not counted, and so may have just used all of each short limit."""
        short = [quota for quota in self.quotas if not quota.is_quota]
        bookings.buckets = bookings.buckets | {
            str(each.period): [[bookings.next_slot, each.requests]] for each in short
        }

    def refund(self, bookings: Bookings, now: float, starts: Sequence[float]) -> None:
        """Take slots in which nothing was sent off the quotas, each from a bucket that ends no later than its own."""
        for quota in self._one_of_each_period():
            live = [[*bucket] for bucket in self._live(bookings, quota, now)]
            for start in starts:
                bucket = next((bucket for bucket in live if bucket[0] >= start and bucket[1]), None)
                if bucket and start + quota.period > now:
                    bucket[1] -= 1
            bookings.buckets = bookings.buckets | {str(quota.period): [bucket for bucket in live if bucket[1]]}

    def used(self, bookings: Bookings, quota: Limit, now: float) -> int:
        return int(sum(count for _, count in self._live(bookings, quota, now)))

    def _one_of_each_period(self) -> Iterable[Limit]:
        """Quotas of one period share their buckets."""
        return {quota.period: quota for quota in self.quotas}.values()

    def _live(self, bookings: Bookings, quota: Limit, now: float) -> list[list[float]]:
        buckets = bookings.buckets.get(str(quota.period), [])
        return [bucket for bucket in buckets if bucket[0] + quota.period + self._jitter > now]
