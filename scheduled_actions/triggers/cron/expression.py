"""Both dialects of cron, checked and reduced to one form."""

import re
from functools import lru_cache
from typing import NamedTuple

from .days import Days, MonthDay
from .fields import DAY, HOUR, MINUTE, MONTH, QUARTZ_WEEKDAY, SECOND, UNIX_WEEKDAY, YEAR

_NO_FIELD = re.compile(r"#|[.~]?/[A-Z]")
_SHORTHANDS = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_MONTH_DAY = re.compile(r"(?P<day>[0-9]+)W|L(?:-(?P<back>[0-9]+))?W?")
_NTH_WEEKDAY = re.compile(r"(?P<weekday>\w+)(?:L|#(?P<nth>[1-5]))")
_NUMBERED_WEEKDAY = re.compile(r"(?:^|[,(-])[0-9]|\*/|^/|^L$")


class Pattern(NamedTuple):
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    seconds: tuple[int, ...]
    days: Days
    fixed_time: bool  # It names times of day, each due once a day, rather than a pace to keep as clocks change.


def is_hashed(expression: str) -> bool:
    return re.search(r"(?:^|[ ,])[Hh]", expression) is not None


@lru_cache(maxsize=4096)
def parse(expression: str, seed: str) -> Pattern:
    """Read an expression, taking the values of `H` from `seed`."""
    text = expression.upper()
    if text == "@REBOOT":
        raise ValueError("@reboot is no time; use a receiver of scheduled_actions.signals.cluster_started")
    if any(_NO_FIELD.match(field) for field in text.split()[5:]):
        raise ValueError("give only the time fields of a crontab line, without its command or comment")
    if text.startswith("@") and text not in _SHORTHANDS:
        raise ValueError(f"the shorthands are {', '.join(_SHORTHANDS).lower()}")
    fields = _SHORTHANDS.get(text, text).split()
    if not 5 <= len(fields) <= 7:
        raise ValueError(f"expected 5 fields (Unix), or 6 or 7 with the seconds first (Quartz), not {len(fields)}")
    quartz = len(fields) > 5
    second, minute, hour, day, month, weekday, *year = fields if quartz else ["0", *fields]
    if quartz:
        _check_day_fields(day, weekday, has_year=bool(year))
        day, weekday = ("*" if field == "?" else field for field in (day, weekday))
    elif "?" in text:
        raise ValueError("? belongs to Quartz, which has 6 or 7 fields with the seconds first; with 5 fields, use *")

    hours = HOUR.expand(hour, seed, quartz=quartz)
    keeps_pace = any(field.startswith(("*", "H/")) for field in (minute, hour)) or (quartz and len(hours) == 24)
    days = Days(
        of_month=_days_of_month(day, seed, quartz),
        of_week=_weekdays(weekday, seed, quartz),
        either=not day.startswith("*") and not weekday.startswith("*"),  # Debian's rule.
        months=MONTH.expand(month, seed, quartz=quartz),
        years=YEAR.expand(year[0], seed, quartz=True) if year and year != ["*"] else None,
    )
    minutes, seconds = MINUTE.expand(minute, seed, quartz=quartz), SECOND.expand(second, seed, quartz=quartz)
    return Pattern(hours, minutes, seconds, days, fixed_time=not keeps_pace)


def _check_day_fields(day: str, weekday: str, *, has_year: bool) -> None:
    """Require Quartz's one `?`, but for six fields that mean the same to Quartz and to Spring or Unix."""
    marks = (day, weekday).count("?")
    if marks == 1:
        return
    if marks == 2 or has_year:
        raise ValueError("exactly one of the day of the month and the weekday must be ?")
    if day != "*" and weekday != "*":
        raise ValueError(
            "setting both the day of the month and the weekday is ambiguous, as it may mean either or both: "
            "put ? in one of them"
        )
    if _NUMBERED_WEEKDAY.search(weekday):
        raise ValueError(
            "a numeric weekday is ambiguous in six fields with no ?, as 1 is Sunday in Quartz and Monday in Unix: "
            "use names such as MON, or put ? in the day of the month for Quartz's numbers. The seconds come first"
        )


def _days_of_month(text: str, seed: str, quartz: bool) -> tuple[int, ...] | MonthDay:
    if match := _MONTH_DAY.fullmatch(text):
        back = int(match["back"] or 0)
        if back > 30:
            raise ValueError("the day of the month can be at most 30 days before the last (L-30)")
        return MonthDay(DAY.number(match["day"]) if match["day"] else -back, nearest_weekday=text.endswith("W"))
    if "L" in text or "W" in text:
        raise ValueError("L and W stand alone in the day of the month, as in L, L-3, LW or 15W")
    return DAY.expand(text, seed, quartz=quartz)


def _weekdays(text: str, seed: str, quartz: bool) -> tuple[int, ...] | str:
    """Number the weekdays from Sunday as 0. One weekday of the month is given as "5#3" or "5L"."""
    field = QUARTZ_WEEKDAY if quartz else UNIX_WEEKDAY
    if quartz and text == "L":
        text = "SAT"
    if match := _NTH_WEEKDAY.fullmatch(text):
        weekday = (field.number(match["weekday"]) - field.low) % 7
        return f"{weekday}#{match['nth']}" if match["nth"] else f"{weekday}L"
    if "L" in text or "#" in text:
        raise ValueError("L and # follow a single weekday, as in FRIL or FRI#3, and # counts from 1 to 5")
    return tuple(weekday - field.low for weekday in field.expand(text, seed, quartz=quartz))
