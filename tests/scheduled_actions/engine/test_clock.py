"""The engine's clock when the database's is set back or forward."""

import random
import time
from math import inf
from types import SimpleNamespace

import pytest

from scheduled_actions.engine import clock, db
from scheduled_actions.engine.models import ClockReading
from scheduled_actions.monitoring.health import Report

HOUR = 3600
NEWLY_STARTED = {
    "_offset": 0.0,
    "_slow_offset": -inf,
    "_sync_at": -inf,
    "_wall_offset": 0.0,
    "_adopted": clock._adopted,
}


@pytest.fixture
def step(transactional_db, monkeypatch):
    """Give a function that moves the database's clock, after which this process is as if newly started."""
    read, steps = db.backend().read_clock, []

    def read_moved():
        now, saved = read()
        return now + sum(steps), saved

    def step(seconds):
        steps.append(seconds)
        for name, value in NEWLY_STARTED.items():
            monkeypatch.setattr(clock, name, value)

    monkeypatch.setattr(db.backend(), "read_clock", read_moved)
    step(0)
    clock.save()
    return step


def about(seconds):
    return pytest.approx(seconds, abs=20)


@pytest.mark.parametrize("noticed", [False, True])
def test_it_runs_on_when_the_database_goes_back(step, noticed):
    saved = ClockReading.objects.get().engine_time
    step(-HOUR)
    if noticed:
        clock.save()
        step(0)
    assert saved <= clock.time() == about(time.time())
    assert clock.time() < clock.time()
    assert "clock_set_back" in [problem.kind for problem in Report().problems]


def test_it_runs_slowly_until_the_database_has_caught_up(step):
    step(-4)
    clock.save()
    times = []
    for _ in range(12):
        step(4)
        clock.save()
        times.append(clock.time())
    assert times == sorted(times)
    assert clock.seconds_ahead() == 0


def test_moments_convert_both_ways_while_it_is_ahead(step):
    step(-HOUR)
    for wait in (0.1, 100, 20 * HOUR):
        moment = clock.time() + wait
        assert clock.from_monotonic(clock.to_monotonic(moment)) == pytest.approx(moment, abs=1e-4)
        assert clock.to_monotonic(moment) - clock.monotonic() >= wait - 5


@pytest.mark.parametrize(("steps", "result"), [([HOUR], HOUR), ([-HOUR, HOUR], 0), ([-1000 * HOUR], -1000 * HOUR)])
def test_it_follows_a_step_forward_and_a_step_back_of_many_days(step, steps, result):
    for seconds in steps:
        step(seconds)
        clock.save()
    assert clock.time() == about(time.time() + result)


def test_a_late_save_does_not_replace_a_newer_one(step):
    _, former = db.backend().read_clock()
    clock.save()
    _, newer = db.backend().read_clock()
    db.backend().save_clock((1.0, 1.0), former)
    db.backend().save_clock((1.0, 1.0), None)
    assert db.backend().read_clock()[1] == newer


class Line:
    """A machine's clock, and a database that is reached by round trips of given lengths."""

    def __init__(self, monkeypatch, trips):
        self.ticks, self.trips = 100.0, trips
        monkeypatch.setattr(clock, "machine", SimpleNamespace(monotonic=lambda: self.ticks, time=lambda: self.ticks))
        monkeypatch.setattr(clock, "backend", lambda: self)
        for name, value in NEWLY_STARTED.items():
            monkeypatch.setattr(clock, name, value)

    def read_clock(self):
        there, back = next(self.trips)
        read_at = self.ticks + there
        self.ticks = read_at + back
        return read_at + 10**9, None

    def error(self):
        self.ticks += 31
        return clock.real_time() - self.ticks - 10**9


@pytest.mark.parametrize("stall", [(1.0, 0.0001), (0.0001, 1.0)])
@pytest.mark.parametrize("quick", [(0.0001, 0.001), (0.001, 0.0001)])
def test_round_trips_that_stall_one_way_do_not_spoil_a_good_reading(monkeypatch, quick, stall):
    line = Line(monkeypatch, iter([quick] + [stall] * 100))
    assert [line.error(), line.error()] == pytest.approx([0, 0], abs=0.001)


@pytest.mark.parametrize("distance", [0.0001, 0.01, 0.05])
def test_it_is_right_from_the_start_where_half_of_the_round_trips_stall(monkeypatch, distance):
    def trip():
        there = chance.choice([0, 0, 0, 0.3]) * chance.random()
        return distance + there, distance + chance.choice([0, 0, 0, 0.3]) * chance.random()

    chance = random.Random(1)
    for _ in range(50):
        line = Line(monkeypatch, iter(trip, None))
        assert max(abs(line.error()) for _ in range(30)) <= clock.GOOD_ENOUGH
