"""Where each field goes in a line, so that a path has one type in every line."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from . import masking
from .secret_names import is_secret
from .values import clean, cut, printable, to_text

PREDEFINED = ("component", "sport", "provider", "event_type", "player_id", "execution", "analytics_id", "class_name")
ECS_KEYWORDS = (
    "client.ip",
    "event.action",
    "event.id",
    "event.outcome",
    "http.request.id",
    "http.request.method",
    "span.id",
    "trace.id",
    "url.full",
    "url.path",
    "url.query",
    "user.id",
    "user_agent.original",
)
ECS_NUMBERS = ("event.duration", "http.response.body.bytes", "http.response.status_code")
_ALIASES = {"request_id": "http.request.id", "correlation_id": "trace.id", "user_id": "user.id"}
_NUMBERED = re.compile(r"(?:(?:event|stage|team)_id_prov|any_id)_[\w-]+")
_UNSAFE = re.compile(r"[^\w-]")
_LONGEST_NAME = 128
_MOST_PLACES = 4096

_LABEL, _TOP, _NUMBER = range(3)
declared: set[str] = set()
_places: dict[object, tuple[str, int, bool]] = {}


def declare(names: Iterable[str]) -> None:
    """Make these names top-level fields."""
    declared.update(names)
    _places.clear()


def safe_name(name: object) -> str:
    """Return a name that Elasticsearch cannot read as a path."""
    return _UNSAFE.sub("_", cut(masking.mask(printable(name)), _LONGEST_NAME)) or "_"


def add(top: dict[str, Any], labels: dict[str, str], fields: Mapping[Any, Any]) -> None:
    """Put each field, masked, at the top level if it is a known one and in the labels if not."""
    for key, value in fields.items():
        if value is None:
            continue
        name, place, secret = _places.get(key) or _place(key)
        kind = type(value)
        if secret:
            text = masking.MASK
        elif kind is str:
            text = value if value in masking.harmless else clean(value)
        elif kind is int and value.bit_length() < 64:
            if place == _NUMBER:
                top[name] = value
                continue
            text = f"{value}"
            if len(text) >= masking.shortest:
                text = masking.mask(text)
        else:
            text = to_text(value)
        if place == _LABEL:
            labels[name] = text
        elif place == _TOP:
            top[name] = text
        elif text.isdecimal() and len(text) < 19:
            top[name] = int(text)
        else:
            labels[safe_name(name)] = text


def _place(key: object) -> tuple[str, int, bool]:
    name = printable(key)
    name = _ALIASES.get(name, name)
    if name in ECS_NUMBERS:
        found = name, _NUMBER, False
    elif name in ECS_KEYWORDS or name in PREDEFINED:
        found = name, _TOP, False
    elif _NUMBERED.fullmatch(name):
        found = safe_name(name), _TOP, False
    else:
        found = safe_name(name), _TOP if name in declared else _LABEL, is_secret(name)
    if len(_places) >= _MOST_PLACES:
        _places.clear()
    if len(name) <= _LONGEST_NAME:
        _places[key] = found
    return found


class Fields:
    """Fields that are placed and masked once, for use on many lines."""

    __slots__ = ("generation", "labels", "top")

    def __init__(self, parent: "Fields | None" = None, fields: Mapping[Any, Any] | None = None) -> None:
        self.top: dict[str, Any] = {}
        self.labels: dict[str, str] = {}
        self.generation = masking.generation
        if parent is not None:
            parent.copy_to(self.top, self.labels)
        if fields:
            add(self.top, self.labels, fields)

    def copy_to(self, top: dict[str, Any], labels: dict[str, str]) -> None:
        """Add these fields to a line's."""
        if self.generation != masking.generation:
            fresh = Fields(None, self.flat())
            self.top, self.labels, self.generation = fresh.top, fresh.labels, fresh.generation
        top |= self.top
        labels |= self.labels

    def flat(self) -> dict[str, Any]:
        """Return one mapping from which the same fields can be built again."""
        return self.labels | self.top


EMPTY = Fields()
