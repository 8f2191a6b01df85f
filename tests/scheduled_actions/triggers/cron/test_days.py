"""Dates, held against a model that looks at every day in turn."""

import random
from calendar import monthrange
from datetime import UTC, date, datetime, timedelta

import pytest

from scheduled_actions.triggers import CronTrigger

DATES = [date(2027, 1, 1) + timedelta(n) for n in range(3 * 365 + 1)]


def last(day):
    return monthrange(day.year, day.month)[1]


def is_nearest_weekday(day, target):
    if not 1 <= target <= last(day) or abs(day.day - target) > 2:
        return False
    weekdays = [n for n in range(1, last(day) + 1) if day.replace(day=n).weekday() < 5]
    return day.day == min(weekdays, key=lambda n: abs(n - target))


def numbers(rng, low, high):
    """Make a field, and the values that it stands for."""
    ring = list(range(low, high + 1))
    first, final, step = rng.choice(ring), rng.choice(ring), rng.randint(1, 6)
    turned = ring[ring.index(first) :] + ring[: ring.index(first)]
    some = rng.sample(ring, rng.randint(1, len(ring)))
    return rng.choice(
        [
            ("*", ring),
            (f"*/{step}", ring[::step]),
            (str(first), [first]),
            (f"{first}-{final}/{step}", turned[: turned.index(final) + 1 : step]),
            (",".join(map(str, some)), some),
        ]
    )


def day_of_month(rng):
    text, values = numbers(rng, 1, 31)
    n = rng.choice([1, 2, 15, 28, 29, 30])
    special = [
        ("L", lambda day: day.day == last(day)),
        (f"L-{n}", lambda day: day.day == last(day) - n),
        ("LW", lambda day: is_nearest_weekday(day, last(day))),
        (f"L-{n}W", lambda day: is_nearest_weekday(day, last(day) - n)),
        (f"{n}W", lambda day: is_nearest_weekday(day, n)),
    ]
    return rng.choice(special) if rng.random() < 0.4 else (text, lambda day: day.day in values)


def day_of_week(rng, sunday):
    text, values = numbers(rng, sunday, sunday + 6)
    weekday, nth = rng.randint(sunday, sunday + 6), rng.randint(1, 5)

    def number(day):
        return day.isoweekday() % 7 + sunday

    special = [
        (f"{weekday}L", lambda day: number(day) == weekday and day.day + 7 > last(day)),
        (f"{weekday}#{nth}", lambda day: number(day) == weekday and (day.day + 6) // 7 == nth),
    ]
    return rng.choice(special) if rng.random() < 0.4 else (text, lambda day: number(day) in values)


def unix(rng, month):
    (day, by_day), (weekday, by_weekday) = day_of_month(rng), day_of_week(rng, 0)
    combine = all if "*" in (day[0], weekday[0]) else any
    return f"0 12 {day} {month} {weekday}", lambda date: combine([by_day(date), by_weekday(date)])


def quartz(rng, month):
    (day, by_day), (weekday, by_weekday) = day_of_month(rng), day_of_week(rng, 1)
    fields, matches = rng.choice([(f"{day} {month} ?", by_day), (f"? {month} {weekday}", by_weekday)])
    year, years = rng.choice([("", range(2027, 2030)), ("2028", [2028]), ("2025/2", [2027, 2029])])
    return f"0 0 12 {fields} {year}", lambda date: date.year in years and matches(date)


@pytest.mark.parametrize("dialect", [unix, quartz])
def test_the_dates_are_those_that_match(dialect):
    rng = random.Random(3)
    for _ in range(150):
        month, months = numbers(rng, 1, 12)
        expression, matches = dialect(rng, month)
        dates = DATES[rng.randrange(500) :]
        expected = [day for day in dates if day.month in months and matches(day)][:15]
        trigger = CronTrigger(expression, "UTC", end_at="2029-12-31T23:59Z")
        slots = trigger.upcoming(datetime.combine(dates[0], datetime.min.time(), UTC), 15)
        assert [slot.date() for slot in slots] == expected, expression
