"""A pattern in English. cron-descriptor is given the parsed values, so it need not know the dialect or `H`."""

from functools import lru_cache
from itertools import groupby

from .days import MonthDay
from .expression import Pattern
from .fields import DAY, HOUR, MINUTE, MONTH, SECOND, UNIX_WEEKDAY, YEAR, Field


@lru_cache(maxsize=1024)
def pattern_in_words(pattern: Pattern) -> str:
    days = pattern.days
    if isinstance(rule := days.of_month, MonthDay) and rule.day < 0 and rule.nearest_weekday:  # The library lacks L-3W.
        unmoved = days._replace(of_month=MonthDay(rule.day, nearest_weekday=False))
        return f"{pattern_in_words(pattern._replace(days=unmoved))}, moved to the nearest weekday"
    day = _month_day(days.of_month) if isinstance(days.of_month, MonthDay) else _shorten(days.of_month, DAY)
    weekday = days.of_week if isinstance(days.of_week, str) else _shorten(days.of_week, UNIX_WEEKDAY)
    time = [_shorten(pattern.seconds, SECOND), _shorten(pattern.minutes, MINUTE), _shorten(pattern.hours, HOUR)]
    month, year = _shorten(days.months, MONTH), _shorten(days.years, YEAR) if days.years else "*"
    if days.either and "*" in (day, weekday):
        day = weekday = "*"
    if "*" in (day, weekday) or (days.either and not isinstance(days.of_week, str)):
        return _describe(*time, day, month, weekday, year)
    # Given both day fields, the library says "or" for plain weekdays, and nothing for "the last Friday".
    weekdays = _describe("0", "*", "*", "*", "*", weekday, "*").removeprefix("Every minute, ").removeprefix("only ")
    return f"{_describe(*time, day, month, '*', year)}, {'or' if days.either else 'but only'} {weekdays}"


def _describe(*fields: str) -> str:
    from cron_descriptor import Options, get_description

    return get_description(" ".join(fields), Options(locale_code="en_US", use_24hour_time_format=True))


def _month_day(rule: MonthDay) -> str:
    day = str(rule.day) if rule.day > 0 else f"L{rule.day or ''}"
    return f"{day}W" if rule.nearest_weekday else day


def _shorten(values: tuple[int, ...], field: Field) -> str:
    """Write values as a field. A step is kept only where it is even: */45 is not "every 45 minutes"."""
    if len(values) == field.cycle:
        return "*"
    if field in (SECOND, MINUTE, HOUR) and len(values) > 1:
        step, remainder = divmod(field.high + 1, len(values))
        if not remainder and values == tuple(range(values[0], field.high + 1, step)) and (not values[0] or step < 10):
            return f"{values[0] or '*'}/{step}"
    if field is YEAR and len(values) > 3 and values == tuple(range(values[0], values[-1] + 1, values[1] - values[0])):
        return f"{values[0]}-{values[-1]}/{values[1] - values[0]}".removesuffix("/1")
    items = []
    for _, group in groupby(enumerate(values), key=lambda pair: pair[1] - pair[0]):
        run = [str(value) for _, value in group]
        items += [f"{run[0]}-{run[-1]}"] if len(run) > 2 else run
    return ",".join(items)
