"""Puts a task's arguments in JSON, and gets them back with their types."""

from collections.abc import Callable
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from scheduled_actions.engine import storable

TYPE = "$type"  # The key that marks an object as standing for a value that JSON lacks.
_PLAIN = (str, int, float, type(None))


def encode(value: Any, field: str, depth: int = storable.JSON_DEPTH) -> Any:
    """Return the value's stored form, or raise `ValueError`."""
    if isinstance(value, _PLAIN) or not depth:  # `storable.check_json` refuses what is nested too deeply.
        return value
    if isinstance(value, list | tuple):
        return [encode(item, field, depth - 1) for item in value]
    if isinstance(value, dict):
        items = {key: encode(item, field, depth - 1) for key, item in value.items()}
        return {TYPE: "dict", "value": items} if TYPE in items else items
    if isinstance(value, datetime):
        zone = {"zone": value.tzinfo.key} if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key else {}
        return {TYPE: "datetime", "value": value.isoformat(), **zone}
    if isinstance(value, timedelta):
        return {TYPE: "timedelta", "value": [value.days, value.seconds, value.microseconds]}
    for kind in (date, Decimal, UUID):
        if isinstance(value, kind):
            return {TYPE: kind.__name__, "value": str(value)}
    advice = " Pass its primary key." if hasattr(value, "_meta") else ""
    raise ValueError(
        f"{field} holds a {type(value).__name__}; a task takes JSON, UUID, Decimal, date, datetime and timedelta."
        + advice
    )


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if TYPE not in stored:
        return decode_items(stored)
    value = _READERS[stored[TYPE]](stored["value"])
    return _in_zone(value, ZoneInfo(stored["zone"])) if "zone" in stored else value


def decode_items(stored: dict[str, Any]) -> dict[str, Any]:
    return {key: decode(item) for key, item in stored.items()}


def _in_zone(moment: datetime, zone: ZoneInfo) -> datetime:
    """Keep the wall-clock time. `astimezone` would move one that daylight saving skips."""
    first = moment.replace(tzinfo=zone)
    return first if first.utcoffset() == moment.utcoffset() else first.replace(fold=1)


_READERS: dict[str, Callable[[Any], Any]] = {
    "dict": decode_items,
    "datetime": datetime.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "date": date.fromisoformat,
    "Decimal": Decimal,
    "UUID": UUID,
}
