import copy
import pickle
import random
from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from scheduled_actions.triggers import CronTrigger, IntervalTrigger, OnceTrigger

START = datetime(2027, 1, 1, tzinfo=UTC)
MINUTELY = pytest.mark.parametrize(
    "minutely",
    [
        lambda **options: CronTrigger("* * * * *", **options),
        lambda **options: IntervalTrigger(60, **options).bind(START, "group/name"),
    ],
    ids=["cron", "interval"],
)


def at(minutes, seconds=0):
    return START + timedelta(minutes=minutes, seconds=seconds)


@MINUTELY
def test_an_outage_costs_one_run_and_counts_the_rest_as_missed(minutely):
    assert minutely().due(at(1), at(360, 5), 0) == ([at(360)], 359, at(361))


@MINUTELY
def test_catching_up_runs_the_last_slots_oldest_first(minutely):
    assert minutely(catch_up=10).due(at(1), at(360, 5), 0) == ([at(n) for n in range(351, 361)], 350, at(361))


def test_without_catching_up_a_slot_may_be_a_minute_late():
    trigger = CronTrigger("@hourly", catch_up=0)
    assert trigger.due(at(0), at(1), 0) == ([at(0)], 0, at(60))
    assert trigger.due(at(0), at(1, 1), 0) == ([], 1, at(60))


@MINUTELY
def test_missed_slots_do_not_use_up_times(minutely):
    assert minutely(times=3).due(at(0), at(100), 1) == ([at(100)], 100, at(101))
    assert minutely(times=3).due(at(0), at(100), 2) == ([at(100)], 100, None)


@pytest.mark.parametrize("trigger", [IntervalTrigger(1), CronTrigger("* * * * * ?", "Europe/Berlin")], ids=repr)
def test_a_year_of_missed_seconds_is_counted_exactly(trigger):
    now = START + timedelta(days=365)
    assert trigger.due(START, now, 0) == ([now], 365 * 86_400, now + timedelta(seconds=1))


@MINUTELY
def test_what_is_due_agrees_with_a_list_of_every_slot(minutely):
    rng = random.Random(1)
    for _ in range(1000):
        start, end = rng.choice([0, 0, 3]), rng.choice([None, at(rng.randint(3, 20), rng.choice([0, 30]))])
        times, fired = rng.choice([None, 1, 3, 8]), rng.randrange(4)
        catch_up, grace = rng.choice([0, 1, 2, 5, 100]), rng.choice([None, 10, 60, 200])
        stored, now = at(rng.randrange(10)), at(rng.randrange(25), rng.choice([0, 0.5, 10, 59]))
        trigger = minutely(start_at=at(start), end_at=end, times=times, catch_up=catch_up, grace=grace)

        left = max(times - fired, 0) if times else 1000
        series = [at(n) for n in range(start, 30) if left and stored <= at(n) <= (end or at(30))]
        past = [slot for slot in series if slot <= now]
        kept = past[-catch_up:] if catch_up else [slot for slot in past[-1:] if now - slot <= timedelta(minutes=1)]
        kept = [slot for slot in kept if not grace or now - slot <= timedelta(seconds=grace)]
        following = next((slot for slot in series if slot > now), None) if len(kept) < left else None

        assert trigger.due(stored, now, fired) == (kept[:left], len(past) - len(kept), following), trigger


@MINUTELY
def test_both_bounds_are_inclusive(minutely):
    trigger = minutely(start_at=at(2), end_at=at(4))
    assert trigger.upcoming(START, 10) == [at(2), at(3), at(4)]
    assert [trigger.first_at(now) for now in (at(0), at(3), at(3, 1), at(4, 1))] == [at(2), at(3), at(4), None]


@MINUTELY
def test_a_preview_stops_at_times(minutely):
    assert minutely(times=2).upcoming(START, 5) == [at(1), at(2)]


@MINUTELY
def test_the_ends_of_time_overflow_nothing(minutely):
    trigger = minutely(timezone="Pacific/Kiritimati")
    assert trigger.next_after(datetime.max.replace(tzinfo=UTC)) is None
    assert trigger.next_after(datetime.min.replace(tzinfo=UTC)) <= START


def test_the_default_zone_is_read_at_each_use(settings):
    trigger = CronTrigger("0 9 * * *")
    settings.TIME_ZONE = "Asia/Tokyo"
    assert trigger.next_after(START).isoformat() == "2027-01-02T09:00:00+09:00"
    settings.TIME_ZONE = "Europe/Berlin"
    assert trigger.next_after(START).isoformat() == "2027-01-01T09:00:00+01:00"


@pytest.mark.parametrize("zone", ["America/New_York", " america/new_york ", ZoneInfo("America/New_York")])
def test_a_zone_is_found_however_it_is_typed(zone):
    assert CronTrigger("@daily", zone).timezone == "America/New_York"


BAD_OPTIONS = {
    "timezone": ["Mars/Olympus", "", "Europe", "../UTC", "UTC/x", "a\0", "A/" * 9999, 1, timezone(timedelta(hours=1))],
    "start_at": [START.replace(tzinfo=None), "2027-01-01", "soon", 5, START.date(), "0001-01-01T00:00+05:00"],
    "end_at": ["2027-06-01T00:00", at(-1), datetime.max.replace(tzinfo=UTC)],
    "times": [0, -1, 1.5, True, "x", 10**5000],
    "catch_up": [-1, 10_001, True, None],
    "grace": [0, -1, "x"],
}


@pytest.mark.parametrize("field", BAD_OPTIONS)
def test_a_bad_option_is_refused_by_name(field):
    for value in BAD_OPTIONS[field]:
        with pytest.raises(ValueError, match=rf"^{field}: .{{,150}}$"):
            CronTrigger("@daily", **{"start_at": START, field: value})


def test_a_naive_moment_is_refused():
    with pytest.raises(ValueError, match="needs a time zone"):
        CronTrigger("@daily").next_after(START.replace(tzinfo=None))


@pytest.mark.parametrize("trigger", [CronTrigger("H 9 LW * *"), IntervalTrigger(5, UTC), OnceTrigger(START)], ids=repr)
def test_a_trigger_is_an_immutable_value(trigger):
    assert len({trigger, copy.deepcopy(trigger), pickle.loads(pickle.dumps(trigger)), trigger.bind(START, "a")}) == 1
    assert trigger != IntervalTrigger(6)
    with pytest.raises(AttributeError):
        trigger.times = 3
    with pytest.raises(AttributeError):
        del trigger.times


def test_the_repr_is_the_declaration():
    assert repr(CronTrigger("@daily", UTC, times=2)) == "CronTrigger('@daily', timezone='UTC', times=2)"


def test_the_description_gives_the_zone_and_the_bounds():
    trigger = IntervalTrigger(5400, "Europe/Berlin", start_at=START, end_at=at(600), times=3, catch_up=0, grace=30)
    assert trigger.describe() == (
        "Every 1 hour 30 minutes (Europe/Berlin), from 2027-01-01 01:00:00, until 2027-01-01 11:00:00, "
        "3 times in all, catching up on no missed slots, at most 30 seconds late"
    )
