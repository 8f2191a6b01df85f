"""The one clock: the database's, so that machines with wrong clocks still agree. Tests can move it."""

import time as machine
from collections.abc import Callable
from datetime import UTC, datetime

from django.db import Error, connection

from scheduled_actions.engine import sql

SYNC_EVERY = 30.0
CLOSE_ENOUGH = 0.002

_offset = 0.0  # The database's time, less this machine's monotonic time.
_synced = float("-inf")
_wall_offset = 0.0
stand_in: Callable[[], float] | None = None  # Set by `scheduled_actions.testing`.


def time() -> float:
    """Return the time in seconds since the epoch."""
    return stand_in() if stand_in else real_time()


def now() -> datetime:
    return at(time())


def at(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def to_monotonic(seconds: float) -> float:
    return seconds - _offset


def real_time() -> float:
    global _synced, _wall_offset
    ticks = machine.monotonic()
    # Monotonic time stands still while a machine sleeps; the wall clock then jumps against it.
    if ticks - _synced > SYNC_EVERY or abs(machine.time() - ticks - _wall_offset) > 0.05:
        try:
            _sync()
        except Error:
            if not _offset or connection.in_atomic_block:
                raise
            _synced, _wall_offset = ticks - SYNC_EVERY + 1, machine.time() - ticks  # The last offset will do.
        ticks = machine.monotonic()
    return ticks + _offset


def _sync() -> None:
    global _offset, _synced, _wall_offset
    readings = [_read()]
    while min(readings)[0] > CLOSE_ENOUGH and len(readings) < 3:
        readings.append(_read())
    error, offset = min(readings)
    # A reading is only as good as its round trip, so a slow one does not overrule an offset that it agrees with.
    if error <= CLOSE_ENOUGH or abs(offset - _offset) > error:
        _offset = offset
    _synced = machine.monotonic()
    _wall_offset = machine.time() - _synced


def _read() -> tuple[float, float]:
    """Return the most that a reading can be wrong by, and the offset that it gives."""
    before = machine.monotonic()
    seconds = machine.time() if connection.vendor == "sqlite" else sql.database_time()
    error = (machine.monotonic() - before) / 2
    return error, seconds - before - error
