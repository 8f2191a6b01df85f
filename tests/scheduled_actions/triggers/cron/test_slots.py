"""Changes of the clocks, held against a model that watches the wall clock minute by minute."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from scheduled_actions.triggers import CronTrigger

MINUTE = timedelta(minutes=1)
CHANGES = {
    "Europe/Berlin": ["2027-03-28", "2027-10-31"],
    "America/New_York": ["2027-03-14", "2027-11-07"],
    "Australia/Lord_Howe": ["2025-04-05", "2025-10-04"],  # Half an hour.
    "Antarctica/Troll": ["2025-03-30", "2025-10-26"],  # Two hours.
    "America/Santiago": ["2024-04-07", "2024-09-08"],  # At local midnight.
    "Asia/Jerusalem": ["2025-03-28", "2025-10-25"],  # At and just before midnight UTC.
    "Asia/Chita": ["2014-10-25"],
    "America/St_Johns": ["2010-11-07"],  # Back into the day before.
    "Pacific/Apia": ["2011-12-30"],  # A whole day is skipped.
}
MINUTES = {"0": [0], "30": [30], "0,15,59": [0, 15, 59], "*/20": [0, 20, 40], "*": range(60), "0-59": range(60)}
HOURS = {"*": range(24), "*/2": range(0, 24, 2), "0-3": range(4), "23,0": [23, 0], **{str(n): [n] for n in range(4)}}
WEEKDAYS = {"*": range(7), "0": [0], "5,6": [5, 6]}


def watch(clock, minute, hour, weekday):
    """List when Debian's cron would fire: a fixed time is due once, when the clock first reaches or passes it."""

    def matches(wall):
        return (
            wall.minute in MINUTES[minute] and wall.hour in HOURS[hour] and wall.isoweekday() % 7 in WEEKDAYS[weekday]
        )

    if "*" in (minute[0], hour[0]):
        return [moment for moment, wall in clock[1:] if matches(wall)]
    fired, reached = [], clock[0][1]
    for moment, wall in clock[1:]:
        if any(matches(reached + (n + 1) * MINUTE) for n in range((wall - reached) // MINUTE)):
            fired.append(moment)
        reached = max(reached, wall)
    return fired


@pytest.mark.parametrize(("zone", "day"), [(zone, day) for zone, days in CHANGES.items() for day in days])
def test_slots_follow_the_wall_clock_across_a_change(zone, day):
    rng = random.Random(f"{zone} {day}")
    start = datetime.fromisoformat(f"{day}T00:00Z") - timedelta(hours=12)
    moments = [start + n * MINUTE for n in range(48 * 60)]
    clock = [(moment, moment.astimezone(ZoneInfo(zone)).replace(tzinfo=None)) for moment in moments]
    assert clock[-1][1] - clock[0][1] != moments[-1] - start

    for _ in range(25):
        minute, hour, weekday = (rng.choice(list(field)) for field in (MINUTES, HOURS, WEEKDAYS))
        expected, keep = watch(clock, minute, hour, weekday), rng.choice([1, 3, 5000])
        trigger = CronTrigger(f"{minute} {hour} * * {weekday}", zone, end_at=moments[-1], catch_up=keep)
        assert [slot.astimezone(UTC) for slot in trigger.upcoming(start, 5000)] == expected, trigger

        for now in rng.sample(moments, 5) if expected else []:
            past, later = [slot for slot in expected if slot <= now], [slot for slot in expected if slot > now]
            due = trigger.due(expected[0], (now + MINUTE / 2).astimezone(ZoneInfo(zone)), 0)
            assert due == (past[-keep:], len(past[:-keep]), later[0] if later else None), (trigger, now)


@pytest.mark.parametrize(
    ("expression", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-28T00:00Z", ["28 03:00+0200", "29 02:30+0200"]),
        ("30 2 * * *", "2027-10-31T00:00Z", ["31 02:30+0200", "01 02:30+0100"]),
        ("0 0 0/1 * * ?", "2027-10-30T23:30Z", ["31 02:00+0200", "31 02:00+0100"]),
    ],
)
def test_a_daily_job_runs_once_and_an_hourly_one_every_hour(expression, after, expected):
    slots = CronTrigger(expression, "Europe/Berlin").upcoming(datetime.fromisoformat(after), 2)
    assert [f"{slot:%d %H:%M%z}" for slot in slots] == expected
