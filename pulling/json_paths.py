"""Finds values in parsed JSON by a path: keys joined by dots, or a tuple of keys."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import Enum
from operator import itemgetter
from typing import Any

Path = str | tuple[str | int, ...]


class Absent(Enum):
    ABSENT = "absent"


ABSENT = Absent.ABSENT


def check(path: Any, name: str) -> Path:
    keys = path if isinstance(path, tuple) else (path,) if isinstance(path, str) else ()
    if not keys or not all(isinstance(key, str | int) and key != "" for key in keys):
        raise ValueError(f"{name} must be a dotted path or a tuple of keys, not {path!r:.60}.")
    return path


def keys_of(path: Path) -> Sequence[str | int]:
    return path.split(".") if isinstance(path, str) else path


def find(value: Any, path: Path) -> Any:
    """Return what the path leads to: None if it meets a null on the way, and `ABSENT` if it leads nowhere.

    A number is a place in a list. A key may have dots of its own, as `@odata.nextLink` has.
    """
    keys = keys_of(path)
    while keys and value is not None:
        step = 1
        if isinstance(value, Mapping):
            key = keys[0]
            while key not in value and isinstance(path, str) and step < len(keys):
                key, step = f"{key}.{keys[step]}", step + 1
            value = value.get(key, ABSENT)
        elif isinstance(value, list) and str(keys[0]).removeprefix("-").isdecimal():
            value = value[int(keys[0])] if -len(value) <= int(keys[0]) < len(value) else ABSENT
        else:
            return ABSENT
        keys = keys[step:]
    return value


def find_in_each(records: list[Any], path: Path) -> list[Any]:
    """Do as `find` does for each record, many times faster when all of them have the path."""
    keys, found = keys_of(path), records
    if all(isinstance(key, str) for key in keys):
        with suppress(LookupError, TypeError):
            for key in keys:
                found = list(map(itemgetter(key), found))
            return found
    return [find(record, path) for record in records]
