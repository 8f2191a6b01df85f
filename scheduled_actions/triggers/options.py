"""The options that every trigger takes, and the checks of their values."""

import re
import reprlib
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from functools import cache
from typing import TypedDict
from zoneinfo import ZoneInfo, available_timezones

from ..durations import Duration

# Far enough from the ends of `datetime` that no zone or interval overflows it.
EARLIEST = datetime(1970, 1, 1, tzinfo=UTC)
LATEST = datetime(9000, 1, 1, tzinfo=UTC)

# ZoneInfo uses a name as a path and as a module, so it is given only what looks like one.
_ZONE_NAME = re.compile(r"[A-Z][A-Za-z0-9/+-]{0,30}(?:_[A-Za-z]{1,20}){0,3}")


class Options(TypedDict, total=False):
    start_at: datetime | str | None
    end_at: datetime | str | None
    times: int | None
    catch_up: int
    grace: Duration | None


def to_moment(value: object, field: str) -> datetime:
    """Read an aware datetime, or its ISO 8601 text, as UTC."""
    if isinstance(value, str):
        try:
            value = datetime.fromisoformat(value.strip().upper())
        except ValueError:
            raise ValueError(f"{field}: {reprlib.repr(value)} is not a time such as 2027-01-01T09:00:00Z") from None
    if not isinstance(value, datetime):
        raise ValueError(f"{field}: expected a datetime, not {type(value).__name__}")
    if value.utcoffset() is None:
        raise ValueError(f"{field}: {value.isoformat()} needs a time zone or an offset")
    if not EARLIEST <= value <= LATEST:
        raise ValueError(f"{field}: must be between the years {EARLIEST.year} and {LATEST.year}")
    return value.astimezone(UTC)


def to_count(value: object, field: str, least: int, most: int) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= most:
        raise ValueError(f"{field}: must be a whole number from {least} to {most:,}")
    return int(value)


def to_zone(value: tzinfo | str) -> ZoneInfo:
    """Find a zone of the IANA database. Only those can be stored by name."""
    name = "UTC" if value is UTC else value.key if isinstance(value, ZoneInfo) else value
    if not isinstance(name, str):
        raise ValueError(f"timezone: expected a name such as Europe/Berlin, or a ZoneInfo, not {type(value).__name__}")
    if _ZONE_NAME.fullmatch(name):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name)
    if spelling := _zone_names().get(name.strip().lower()):
        return ZoneInfo(spelling)
    raise ValueError(f"timezone: {reprlib.repr(name)} is not a known zone, such as Europe/Berlin")


@cache
def _zone_names() -> dict[str, str]:
    return {name.lower(): name for name in available_timezones()}
