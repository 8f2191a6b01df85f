"""A pattern's wall-clock times as moments, across changes of a zone's offset.

Slots come in runs of up to a day, so a long outage is counted without visiting each slot.
Moments are Unix timestamps here, and a wall time is a timestamp plus the zone's offset.
"""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache

from .days import first_day
from .expression import Pattern

_DAY = 86_400
_SECOND = timedelta(seconds=1)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_DAY = _EPOCH.toordinal()

# A timestamp, and the seconds from it to each slot, in order.
Run = tuple[int, Sequence[int]]


@lru_cache(maxsize=4096)
def first_after(pattern: Pattern, zone: tzinfo, moment: datetime) -> datetime | None:
    for base, seconds in _runs_after(pattern, zone, _timestamp(moment)):
        return _moment(base + seconds[0])
    return None


@lru_cache(maxsize=64)
def last_between(
    pattern: Pattern, zone: tzinfo, after: datetime, until: datetime, keep: int
) -> tuple[tuple[datetime, ...], int]:
    """Give the last `keep` slots in (after, until], and the number of them all."""
    end, runs = _timestamp(until), []
    for base, seconds in _runs_after(pattern, zone, _timestamp(after)):
        if base + seconds[0] > end:
            break
        runs.append((base, seconds[: bisect_right(seconds, end - base)]))
    latest: list[datetime] = []
    for base, seconds in reversed(runs):
        if len(latest) == keep:
            break
        latest += (_moment(base + second) for second in reversed(seconds[len(latest) - keep :]))
    return tuple(reversed(latest)), sum(len(seconds) for _, seconds in runs)


def _runs_after(pattern: Pattern, zone: tzinfo, after: int) -> Iterator[Run]:
    day = after // _DAY
    # A local date reaches at most one day into the UTC days on either side of it.
    while match := first_day(pattern.days, date.fromordinal(_EPOCH_DAY + day - 1)):
        day = max(day, match.toordinal() - _EPOCH_DAY - 1)
        for base, seconds in _runs_on(pattern, zone, day):
            if rest := seconds[bisect_right(seconds, after - base) :]:
                yield base, rest
        day += 1


@lru_cache(maxsize=4096)
def _runs_on(pattern: Pattern, zone: tzinfo, day: int) -> list[Run]:
    """List the runs of one UTC day, by Debian's rules for a change of the clocks."""
    start, end = day * _DAY, (day + 1) * _DAY
    # Time that repeats today may follow a change made yesterday. No zone changes twice in two days.
    before, after = _offset(zone, start - _DAY), _offset(zone, end)
    if before == after:
        return _matches(pattern, start, end, before)

    window = range(start - _DAY, end + 1)
    change = resume = window[bisect_left(window, True, key=lambda moment: _offset(zone, moment) != before)]
    runs = _matches(pattern, start, change, before)
    if pattern.fixed_time and after < before:
        resume += before - after  # The repeated times have had their turn.
    elif pattern.fixed_time and start <= change < end and _matches(pattern, change, change + after - before, before):
        runs.append((change, (0,)))  # The times that were jumped over fire once, as the gap ends.
        resume += 1
    return runs + _matches(pattern, max(start, resume), end, after)


def _matches(pattern: Pattern, start: int, end: int, offset: int) -> list[Run]:
    """List the runs in [start, end), on a clock that keeps one offset."""
    times = _times_of_day(pattern.hours, pattern.minutes, pattern.seconds)
    runs: list[Run] = []
    for day in range((start + offset) // _DAY, (end - 1 + offset) // _DAY + 1):
        midnight, local = day * _DAY - offset, date.fromordinal(_EPOCH_DAY + day)
        seconds = times[bisect_left(times, start - midnight) : bisect_left(times, end - midnight)]
        if seconds and first_day(pattern.days, local) == local:
            runs.append((midnight, seconds))
    return runs


@lru_cache(maxsize=4096)
def _times_of_day(hours: tuple[int, ...], minutes: tuple[int, ...], seconds: tuple[int, ...]) -> Sequence[int]:
    times = [hour * 3600 + minute * 60 + second for hour in hours for minute in minutes for second in seconds]
    return memoryview(array("i", times))  # Its slices copy nothing.


def _offset(zone: tzinfo, timestamp: int) -> int:
    return (_moment(timestamp).astimezone(zone).utcoffset() or timedelta()) // _SECOND


def _timestamp(moment: datetime) -> int:
    return (moment - _EPOCH) // _SECOND


def _moment(timestamp: int) -> datetime:
    return _EPOCH + timestamp * _SECOND
