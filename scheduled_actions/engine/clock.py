"""The one clock: the database's, so that machines with wrong clocks still agree. Tests can move it.

Stored times, such as the next tick, a pause or a booked send, would all be out of reach if the database's clock were
set back. So this clock does not follow it back: it runs on from where it was, a little slowly, until the two meet.
Dispatchers keep saving the time reached, and every process works out the same time from that row.
"""

import logging
import math
import time as machine
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from django.db import Error, connection

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine.db import backend

log = Logger(__name__)
SYNCS_A_LEASE = 2
# The errors at which no further reading is taken: at once, and after three.
CLOSE_ENOUGH, GOOD_ENOUGH = 0.002, 0.015
MOST_READINGS = 12
DRIFT = 0.0001  # The seconds that two machines' clocks may move apart in one.
SLOW_RATE = 0.9  # Its seconds for each real one, while it is ahead of the database.
MOST_AHEAD = 2 * 86_400.0  # A longer step back is followed, since making up for it would take weeks or years.
# Of the database's time since the row was saved, no more counts while this clock is ahead. The rest is a step forward
# or a time with no cluster, and either lets the database catch up.
LONGEST_GAP = 5.0


class _Reading(NamedTuple):
    error: float  # The most that `ticks` can be wrong by.
    ticks: float  # This machine's monotonic time.
    database_time: float
    engine_time: float
    saved: tuple[float, float] | None


_offset = 0.0  # The database's time, less this machine's monotonic time.
_adopted = _Reading(math.inf, 0.0, 0.0, 0.0, None)  # The reading from which the offset was taken.
_slow_offset = -math.inf  # While this clock is ahead: its time, less `SLOW_RATE` times the monotonic time.
_sync_at = -math.inf
_wall_offset = 0.0
stand_in: Callable[[], float] | None = None  # Set by `scheduled_actions.testing`.


def time() -> float:
    """Return the time in seconds since the epoch."""
    return stand_in() if stand_in else real_time()


def now() -> datetime:
    return at(time())


def at(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def monotonic() -> float:
    """Return seconds that only go forward, for waits within one process. A test's clock moves these too."""
    return stand_in() if stand_in else machine.monotonic()


def to_monotonic(seconds: float) -> float:
    """Return what `monotonic` reads at this `time`."""
    return seconds if stand_in else min(seconds - _offset, (seconds - _slow_offset) / SLOW_RATE)


def from_monotonic(seconds: float) -> float:
    return seconds if stand_in else _time_at(seconds)


def real_time() -> float:
    global _sync_at, _wall_offset
    ticks = machine.monotonic()
    # Monotonic time stands still while a machine sleeps; the wall clock then jumps against it.
    if ticks > _sync_at or abs(machine.time() - ticks - _wall_offset) > 0.05:
        try:
            _sync()
        except Error:
            if not _offset or connection.in_atomic_block:
                raise
            _sync_at, _wall_offset = ticks + 1, machine.time() - ticks  # The last offset will do.
        ticks = machine.monotonic()
    return _time_at(ticks)


def seconds_ahead() -> float:
    """Return how far this clock is ahead of the database's, which is not at all unless that was set back."""
    ticks = machine.monotonic()
    return _time_at(ticks) - (ticks + _offset)


def save() -> None:
    """Store the time that has been reached. Each dispatcher calls this at every heartbeat."""
    reading = _read()
    _adopt(reading)
    if reading.saved and (step := reading.saved[1] - reading.database_time) > 1:
        log.event("clock.stepped", "The database's clock went back by %.0f s", step, level=logging.WARNING)
    backend().save_clock((reading.engine_time, reading.database_time), reading.saved)


def _time_at(ticks: float) -> float:
    return max(ticks + _offset, ticks * SLOW_RATE + _slow_offset)


def _sync() -> None:
    has_stepped = False
    for count in range(1, MOST_READINGS + 1):
        has_stepped |= _adopt(reading := _read())
        if reading.error <= CLOSE_ENOUGH or (count >= 3 and (_adopted.error <= GOOD_ENOUGH or not has_stepped)):
            return


def _adopt(reading: _Reading) -> bool:
    """Take the time from a reading, unless a better one agrees with it. Return whether the time so far was wrong.

    The database may have read its clock at any moment of the round trip, so a reading is wrong by up to half of that.
    """
    global _adopted, _offset, _slow_offset, _sync_at, _wall_offset
    error, ticks, database_time, engine_time, _ = reading
    present_error = _adopted.error + DRIFT * (ticks - _adopted.ticks)
    difference = max(abs(database_time - ticks - _offset), abs(engine_time - _time_at(ticks)))
    has_stepped = not _offset or difference > error + present_error
    if has_stepped or error <= max(CLOSE_ENOUGH, present_error):
        slow_offset = engine_time - ticks * SLOW_RATE if engine_time > database_time else -math.inf
        _adopted, _offset, _slow_offset = reading, database_time - ticks, slow_offset
    _sync_at = machine.monotonic() + conf().LEASE / SYNCS_A_LEASE
    _wall_offset = machine.time() - machine.monotonic()
    return has_stepped


def _read() -> _Reading:
    before = machine.monotonic()
    database_time, saved = backend().read_clock()
    error = (machine.monotonic() - before) / 2
    return _Reading(error, before + error, database_time, _engine_time(database_time, saved), saved)


def _engine_time(database_time: float, saved: tuple[float, float] | None) -> float:
    if saved is None:
        return database_time
    reached, saved_at = saved
    slow_time = reached + SLOW_RATE * min(max(database_time - saved_at, 0), LONGEST_GAP)
    return slow_time if 0 < slow_time - database_time <= MOST_AHEAD else database_time
