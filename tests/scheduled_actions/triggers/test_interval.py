from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from scheduled_actions.triggers import IntervalTrigger

START = datetime(2027, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


@pytest.mark.parametrize(
    ("every", "options"),
    [
        (HOUR, {}),
        (" pt1h ", {}),
        ("R/PT60M", {}),
        ("R5/PT1H", {"times": 5}),
        ("2027-01-01T00:00:00Z/PT1H", {"start_at": START}),
        ("r5 / 2027-01-01t01:00+01:00 / pt1h", {"start_at": START, "times": 5}),
    ],
)
def test_iso_8601_is_the_same_as_the_numeric_form(every, options):
    assert IntervalTrigger(every) == IntervalTrigger(every, **options) == IntervalTrigger(3600, **options)


@pytest.mark.parametrize(
    "every", [0, -1, 1e-9, None, "", "/", "P1M", "R0/PT1H", "R5", "R-1/PT1H", "2027-01-01T00:00/PT1H", "a/b/c/d"]
)
def test_a_bad_interval_is_refused_by_name(every):
    with pytest.raises(ValueError, match=r"^every: "):
        IntervalTrigger(every)


@pytest.mark.parametrize(("field", "value"), [("times", 4), ("start_at", START + HOUR)])
def test_a_keyword_may_not_contradict_the_text(field, value):
    with pytest.raises(ValueError, match=f"^{field}: differs"):
        IntervalTrigger("R5/2027-01-01T00:00Z/PT1H", **{field: value})


def test_it_fires_at_once_and_keeps_the_phase_of_its_anchor():
    trigger = IntervalTrigger(HOUR).bind(START, "a")
    assert trigger.first_at(START + timedelta(milliseconds=3)) == START
    assert trigger.next_after(START + 2.5 * HOUR) == START + 3 * HOUR


def test_a_past_start_sets_the_phase_whatever_the_anchor():
    now = START + 2.5 * HOUR
    assert IntervalTrigger(HOUR, start_at=START).bind(now, "a").first_at(now) == START + 3 * HOUR


def test_it_never_fires_once_its_end_has_passed():
    assert IntervalTrigger(HOUR, end_at=START).bind(START + HOUR, "a").first_at(START + HOUR) is None


def test_with_no_anchor_it_counts_from_the_moment_given():
    trigger = IntervalTrigger(HOUR)
    assert trigger.first_at(START) == START
    assert trigger.upcoming(START, 2) == [START + HOUR, START + 2 * HOUR]
    assert trigger.due(START, START + 2.5 * HOUR, 0) == ([START + 2 * HOUR], 2, START + 3 * HOUR)


def test_a_fraction_of_a_second_does_not_drift():
    later = START + timedelta(days=3650)
    assert IntervalTrigger(0.1, start_at=START).next_after(later) == later + timedelta(milliseconds=100)


def test_it_counts_elapsed_time_through_a_repeated_hour():
    start = datetime(2027, 10, 31, 1, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    slots = IntervalTrigger(HOUR, "Europe/Berlin").bind(start, "a").upcoming(start, 3)
    assert [f"{slot:%H:%M%z}" for slot in slots] == ["02:30+0200", "02:30+0100", "03:30+0100"]
