"""Rate limits: reading them, and booking send times under them. No database is involved."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from pulling.transport.slots import Slot

UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
QUOTA_PERIOD = 60  # From this many seconds up, a limit allows bursts.
BUCKETS = 60
SLOT_SHARE = 2 / 3  # Of the margin. The rest is left for the network's jitter.
WIDEST_SLOT = 30.0
_RATE = re.compile(r"([0-9]{1,15})/([0-9]{0,6})(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?)")


class Limit(NamedTuple):
    requests: int
    period: int
    text: str


@dataclass
class Ledger:
    """What has been booked: the next free send time, and for each quota's period its [bucket's end, count] pairs."""

    next_slot: float
    buckets: dict[str, list[list[float]]]


def parse(rate: str | Sequence[str] | None) -> tuple[Limit, ...]:
    rates = rate if isinstance(rate, list | tuple) else () if rate is None else (rate,)
    return tuple(_parse(str(text)) for text in rates)


@lru_cache(maxsize=1024)
def _parse(text: str) -> Limit:
    match = _RATE.fullmatch(
        re.sub(r"\s*/\s*|(?<=[0-9])\s+(?=[a-z])", lambda gap: gap[0].strip(), text[:100].strip().lower())
    )
    if len(text) > 100 or not match or not int(match[1]) or not int(match[2] or 1):
        raise ValueError(
            f'rate {text!r:.60} must be like "500/s", "100/15m" or "100000/d", with whole numbers above 0.'
        )
    return Limit(int(match[1]), int(match[2] or 1) * UNITS[match[3][0]], match[0])


class Limiter:
    """Spaces sends evenly under short limits, and counts them in buckets under quotas.

    A send stays inside its slot, and any `requests + 1` slots span more than a period from the end of the first to the
    start of the last. So no window of one period holds more sends than the limit.
    """

    def __init__(self, limits: Sequence[Limit], margin: float, *, instant: bool = False) -> None:
        """With `instant`, for tests whose clock stands still, sends take no time and only quotas apply."""
        self.quotas = [limit for limit in limits if limit.period >= QUOTA_PERIOD]
        paced = [limit for limit in limits if limit.period < QUOTA_PERIOD and not instant]
        self.limited = bool(self.quotas or paced)
        self.spacing = max((limit.period * (1 + margin) / limit.requests for limit in paced), default=0.0)
        widths = [(limit.requests * self.spacing - limit.period) * SLOT_SHARE for limit in paced]
        self.width = 0.0 if instant else min([WIDEST_SLOT, *widths, *(q.period / BUCKETS for q in self.quotas)])
        self._jitter = 0.0 if instant else margin

    def room(self, ledger: Ledger, now: float, lookahead: float) -> float:
        """Return how many sends may be booked, to start within the lookahead."""
        room = min((quota.requests - self.used(ledger, quota, now) for quota in self.quotas), default=math.inf)
        if self.spacing:
            ahead = now + lookahead - max(now, ledger.next_slot)
            room = min(room, ahead // self.spacing + 1)
        return max(room, 0)

    def next_room(self, ledger: Ledger, now: float, lookahead: float) -> float:
        """Return when it is next worth asking for room."""
        moments = [now, ledger.next_slot - lookahead / 2 if self.spacing else now]
        for quota in self.quotas:
            if self.used(ledger, quota, now) >= quota.requests:
                moments.append(self._live(ledger, quota, now)[0][0] + quota.period + self._jitter)
        return max(moments)

    def book(self, ledger: Ledger, now: float, count: int) -> list[Slot]:
        if not (count and self.limited):
            return []
        first = max(now, ledger.next_slot) if self.spacing else now
        slots = [(start := first + index * self.spacing, start + self.width) for index in range(count)]
        ledger.next_slot = first + count * self.spacing
        buckets = {}
        for quota in self.quotas:
            size = quota.period / BUCKETS
            live, end = self._live(ledger, quota, now), math.ceil(slots[-1][1] / size) * size
            if live and live[-1][0] >= end:
                live[-1] = [live[-1][0], live[-1][1] + count]
            else:
                live.append([end, count])
            buckets[str(quota.period)] = live
        ledger.buckets = ledger.buckets | buckets
        return slots

    def refund(self, ledger: Ledger, now: float, starts: Sequence[float]) -> None:
        """Take slots in which nothing was sent off the quotas, each from a bucket that ends no later than its own."""
        for quota in {quota.period: quota for quota in self.quotas}.values():  # Those of one period share buckets.
            live = [[*bucket] for bucket in self._live(ledger, quota, now)]
            for start in starts:
                bucket = next((bucket for bucket in live if bucket[0] >= start and bucket[1]), None)
                if bucket and start + quota.period > now:
                    bucket[1] -= 1
            ledger.buckets = ledger.buckets | {str(quota.period): [bucket for bucket in live if bucket[1]]}

    def used(self, ledger: Ledger, quota: Limit, now: float) -> int:
        return int(sum(count for _, count in self._live(ledger, quota, now)))

    def _live(self, ledger: Ledger, quota: Limit, now: float) -> list[list[float]]:
        buckets = ledger.buckets.get(str(quota.period), [])
        return [bucket for bucket in buckets if bucket[0] + quota.period + self._jitter > now]
