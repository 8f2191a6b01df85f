"""Says when, at the present pace, a limit will run out or have room."""

from collections.abc import Iterator, Sequence

from pulling.allowances import Allowance
from pulling.models.traffic import HOUR, MINUTE
from pulling.operating.providers import Usage
from pulling.traffic import Entry, total
from scheduled_actions.engine import clock, limits
from scheduled_actions.operating import words


def outlook(usage: Usage, everyone: Sequence[Entry], own: Sequence[Entry]) -> Iterator[tuple[str, str, str]]:
    """Yield each limit's use, its pace and what will come of it.

    Quotas count the requests of `everyone`. What responses say is left holds only for a provider's `own`, which have
    no account.
    """
    now = clock.time()
    for quota in usage.limiter.quotas:
        used = usage.limiter.used(usage.bookings, quota, now)
        lately, seconds = _lately(everyone, quota.period, now)
        cost = total(each.amounts for each in lately).cost
        yield f"{used:,} of {quota.text}", _pace(cost, seconds), _of_quota(usage, quota, cost / seconds, now)
    for name, allowance in usage.allowances().items():
        lately, seconds = _lately(own, HOUR, now)
        count = total(each.amounts for each in lately if each.feed in (allowance.feeds or [each.feed])).requests
        left = f"{allowance.remaining:,.0f} left of {name}, by its responses"
        yield left, _pace(count, seconds), _of_allowance(allowance, count / seconds, now)


def _lately(entries: Sequence[Entry], period: float, now: float) -> tuple[list[Entry], float]:
    """Return the entries that give the pace for a limit of this period, and the seconds that they cover."""
    since = (now - min(max(period / 12, MINUTE), HOUR - MINUTE)) // MINUTE * MINUTE
    return [each for each in entries if each.start >= since], now - since


def _pace(amount: float, seconds: float) -> str:
    return f"{amount:,.0f} in the last {round(seconds / MINUTE)} min"


def _of_quota(usage: Usage, quota: limits.Limit, pace: float, now: float) -> str:
    if (frees_at := usage.limiter.frees_at(usage.bookings, quota, now, 1)) > now:
        return f"Used up. It has room again {_when(frees_at)}."
    spent_at = usage.limiter.spent_at(usage.bookings, quota, now, pace)
    return f"At this pace it runs out {_when(spent_at)}." if spent_at else "At this pace it does not run out."


def _of_allowance(allowance: Allowance, pace: float, now: float) -> str:
    resets = _when(allowance.resets_at)
    if allowance.remaining < 1:
        return f"Used up. It has room again {resets}."
    if pace * (allowance.resets_at - now) < allowance.remaining:
        return f"At this pace it lasts until it resets, {resets}."
    return f"At this pace it runs out {_when(now + allowance.remaining / pace)}, and resets {resets}."


def _when(moment: float) -> str:
    return words.relative(clock.at(moment))
