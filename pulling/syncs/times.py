"""Reads times and dates in the forms that providers send, and refuses those that could mean two things."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from email.utils import parsedate_to_datetime
from operator import attrgetter
from typing import Any

from django.utils import timezone
from django.utils.dateparse import parse_datetime
from pydantic import TypeAdapter

_EPOCH = TypeAdapter(datetime)  # It tells seconds from milliseconds by their size.
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_COMPACT_DATE = re.compile(r"(19|20)\d{6}")
_DAY_OR_MONTH_FIRST = re.compile(r"\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b")
_YEAR_FIRST = re.compile(r"^(\d{4})[/.](\d\d?)[/.](\d\d?)")
_MONTH_BY_NAME = re.compile(r"(\w{3},? )?\d\d? \w{3} \d{4} [\d:]+( [+-]\d{4}| [A-Z]+)?")
_WORDY_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d-%b-%Y", "%a %b %d %H:%M:%S %z %Y")
_UTC_BY_NAME = re.compile(r" ?(UTC|GMT|z)$")


def moments(values: list[Any], zone: tzinfo | None) -> list[datetime]:
    """Return aware datetimes. `zone` is that of the times that name none."""
    with suppress(TypeError, ValueError):
        if all(map(attrgetter("tzinfo"), parsed := list(map(datetime.fromisoformat, values)))):
            return parsed
    return [_aware(_as_written(value), zone) for value in values]


def days(values: list[Any], zone: tzinfo | None) -> list[date]:
    """Return dates. That of a time is the one written in it; that of an epoch is in `zone`, or else in UTC."""
    written = [(_as_written(value), _NUMBER.fullmatch(str(value))) for value in values]
    return [(each.astimezone(zone or UTC) if number and each.tzinfo else each).date() for each, number in written]


def _as_written(value: Any) -> datetime:
    if isinstance(value, date):
        return value if isinstance(value, datetime) else datetime.combine(value, datetime.min.time())
    text = str(value).strip()
    if _NUMBER.fullmatch(text) and not _COMPACT_DATE.fullmatch(text):
        if float(text) and not 1e8 <= abs(float(text)) < 1e13:
            raise ValueError("it is ambiguous: too small or too large for epoch seconds or milliseconds")
        return _EPOCH.validate_python(text)
    if _DAY_OR_MONTH_FIRST.match(text):
        raise ValueError("it is ambiguous: the day or the month may come first. Parse it in row()")
    if _MONTH_BY_NAME.fullmatch(text):
        return parsedate_to_datetime(text.replace("-0000", "+0000"))
    if parsed := parse_datetime(_YEAR_FIRST.sub(r"\1-\2-\3", _UTC_BY_NAME.sub("Z", text))):
        return parsed
    for pattern in _WORDY_FORMATS:
        with suppress(ValueError):
            return datetime.strptime(text.replace(",", ""), pattern)  # noqa: DTZ007
    raise ValueError("it is not a time in ISO 8601, in the form of HTTP, or since the epoch")


def _aware(moment: datetime, zone: tzinfo | None) -> datetime:
    if moment.tzinfo is None:
        # Where the site's own zone is UTC, the two likely readings agree.
        if zone is None and moment.replace(tzinfo=timezone.get_default_timezone()).utcoffset():
            raise ValueError("it is ambiguous: it names no time zone. Set the sync's time_zone")
        moment = moment.replace(tzinfo=zone or UTC)
    return moment.astimezone(UTC)
