"""What a step is told, and how types and keys are compared."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from enum import Enum
from typing import Any

from django.db.models import Model

from scheduled_actions.engine import clock, storable

# The types of the events that the engine makes. A site's own may not begin so.
RESERVED = "@"
ENDED, TIMEOUT = "@ended", "@timeout"

Stored = dict[str, Any]


class EventType(str):
    """A type's name, which also equals the enum member that it stands for."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, _name_of(other) if isinstance(other, Enum) else other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True)
class Event:
    """`status` and `error` say how awaited work ended; `data` is then its result."""

    type: str
    key: str | None = None
    data: Any = None
    id: str | None = None
    sent_at: datetime | None = None
    status: str = ""
    error: str = ""
    sent_by: str = ""  # Who sent it, if that was done in the admin or by a command.

    @classmethod
    def from_stored(cls, stored: Stored) -> "Event":
        facts = {name: stored[name] for name in ("key", "data", "id", "status", "error") if name in stored}
        return cls(EventType(stored["type"]), sent_at=clock.at(stored["at"]), sent_by=stored.get("by", ""), **facts)


def type_name(value: str | Enum) -> str:
    if not isinstance(value, str | Enum):
        raise ValueError(f"type must be a string or an enum member, not {value!r:.60}.")
    name = storable.check_name(_name_of(value) if isinstance(value, Enum) else value, "type")
    if name.startswith(RESERVED):
        raise ValueError(f"type may not begin with {RESERVED}, which marks the engine's own events.")
    return name


def key_name(value: object) -> str | None:
    if value is None:
        return None
    cls: Any = type(value)
    if isinstance(value, Model) or callable(value) or (cls.__str__, cls.__repr__) == (object.__str__, object.__repr__):
        raise ValueError(f"key cannot be a {cls.__name__}, whose text does not identify it. For a row, use its pk.")
    text = _name_of(value) if isinstance(value, Enum) and not isinstance(value, int) else str(value)
    storable.check_name(re.sub(r"\s", "_", text) or "_", "key")  # A blank key is a key like any other.
    return text


def as_list(items: Iterable[Any] | None, field: str, length: int | None = None) -> list[Any]:
    """Check an argument of a call for many. One that must match another's `length` may be None, for all its items."""
    if items is None and length is not None:
        return [None] * length
    if isinstance(items, str | bytes) or not isinstance(items, Iterable):
        raise ValueError(f"{field} must be a list or the like, not {items!r:.60}.")
    listed = list(items)
    if length not in (None, len(listed)):
        raise ValueError(f"{field} must have {length} items, not {len(listed)}.")
    return listed


def channel(type: str, key: str | None) -> int:
    """Return the number that events and waits of this type and key are indexed by."""
    return storable.digest((type if key is None else f"{type}\0{key}").encode())


def _name_of(member: Enum) -> str:
    # Numbers would make the members of unrelated enums equal.
    return member.value if isinstance(member.value, str) else f"{type(member).__name__}.{member.name}"
