"""The dates that an expression matches. croniter searches the calendar, one day field at a time."""

from calendar import SATURDAY, SUNDAY, monthrange
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from typing import NamedTuple

# Any date that ever falls on a given weekday does so again within this many years.
_SEARCH_YEARS = 41


@dataclass(frozen=True)
class MonthDay:
    """Quartz's `L`, `L-3`, `LW` and `15W`, which croniter lacks or reads differently."""

    day: int  # 0 is the last day of the month, and -1 the day before it.
    nearest_weekday: bool

    def in_month(self, year: int, month: int) -> date | None:
        last = monthrange(year, month)[1]
        day = self.day if self.day > 0 else last + self.day
        if not 1 <= day <= last:
            return None
        weekday = date(year, month, day).weekday()
        if self.nearest_weekday and weekday == SATURDAY:
            day += 2 if day == 1 else -1
        elif self.nearest_weekday and weekday == SUNDAY:
            day += -2 if day == last else 1
        return date(year, month, day)


class Days(NamedTuple):
    of_month: tuple[int, ...] | MonthDay
    of_week: tuple[int, ...] | str
    either: bool  # One of the two day fields is enough.
    months: tuple[int, ...]
    years: tuple[int, ...] | None


def first_day(days: Days, start: date) -> date | None:
    """Find the first matching date from `start` on."""
    while found := _in_any_year(days, start):
        if days.years is None or found.year in days.years:
            return found
        year = next((year for year in days.years if year > found.year), None)
        if year is None:
            break
        start = date(year, 1, 1)
    return None


def _in_any_year(days: Days, start: date) -> date | None:
    if days.either:
        return min(filter(None, (_by_day_of_month(days, start), _by_weekday(days, start))), default=None)
    limit = start.year + _SEARCH_YEARS
    while start.year <= limit and (found := _by_day_of_month(days, start)):
        agreed = found if len(days.of_week) == 7 else _by_weekday(days, found)
        if agreed is None or agreed == found:
            return agreed
        start = agreed
    return None


def _by_day_of_month(days: Days, start: date) -> date | None:
    if not isinstance(days.of_month, MonthDay):
        return _search(days.of_month, days.months, "*", start)
    for year in range(start.year, start.year + _SEARCH_YEARS):
        for month in days.months:
            if (found := days.of_month.in_month(year, month)) and found >= start:
                return found
    return None


def _by_weekday(days: Days, start: date) -> date | None:
    weekdays = days.of_week
    if isinstance(weekdays, str) and weekdays.endswith("L"):
        weekdays = f"L{weekdays[0]}"
    return _search("*", days.months, weekdays, start)


@lru_cache(maxsize=8192)
def _search(
    of_month: tuple[int, ...] | str, months: tuple[int, ...], of_week: tuple[int, ...] | str, start: date
) -> date | None:
    if len(of_month) == 31 and start.month in months:
        return start
    from croniter import CroniterBadDateError, croniter

    fields = [field if isinstance(field, str) else ",".join(map(str, field)) for field in (of_month, months, of_week)]
    eve = datetime.combine(start, time()) - timedelta(minutes=1)
    matches = croniter(f"0 0 {' '.join(fields)}", eve, max_years_between_matches=_SEARCH_YEARS)
    try:
        return matches.get_next(datetime).date()
    except CroniterBadDateError:
        return None
