"""A unit's fields as JSON, and back as their annotated types."""

import dataclasses
import inspect
import json
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache, cached_property
from typing import Any, get_type_hints

from scheduled_actions.engine import storable

TAKEN_NAMES = {"aliases", "call", "pause_for", "retry", "sleep", "start", "step_aliases", "work_unit"}


class FieldMissing(ValueError):
    """The stored state lacks a field that has no default: another version of the class wrote it."""


def check_class(cls: Any) -> None:
    if "__dataclass_fields__" not in vars(cls):
        for name, hint in inspect.get_annotations(cls).items():
            if not (name.startswith("_") or name in TAKEN_NAMES or "ClassVar" in str(hint)):
                raise ValueError(f"{cls.__name__}.{name} would not be stored: add @dataclass to {cls.__name__}.")


def prepare(classes: Iterable[Any]) -> None:
    """Do now the slow part of each class's first `dump` or `load`, which will still report a bad one."""
    for cls in classes:
        with suppress(Exception):
            _adapters(cls)


def dump(work: Any) -> dict[str, Any]:
    """Return the fields as JSON, or raise `ValueError` naming one that would not come back as it is."""
    cls: Any = type(work)
    adapters = _adapters(cls)
    for name in vars(work).keys() - adapters.keys():
        if not (name.startswith("_") or isinstance(getattr(cls, name, None), cached_property)):
            raise ValueError(f"{cls.__name__}.{name} would be lost: only the fields of a dataclass are stored.")
    return storable.check_json(
        {name: _dump_field(work, name, adapter) for name, adapter in adapters.items()}, cls.__name__
    )


def load(cls: Any, stored: dict[str, Any]) -> Any:
    """Rebuild an instance without calling `__init__`. A field added since it was stored gets its default."""
    work = object.__new__(cls)
    for name, adapter in _adapters(cls).items():
        if name not in stored:
            object.__setattr__(work, name, _default(cls, name))
            continue
        try:
            value = _read(adapter, stored[name])
        except ValueError as error:
            raise ValueError(f"{cls.__name__}.{name} cannot be read from the stored state: {_why(error)}") from None
        object.__setattr__(work, name, value)
    return work


def _dump_field(work: Any, name: str, adapter: Any) -> Any:
    field, value = f"{type(work).__name__}.{name}", getattr(work, name)
    try:
        (stored,) = adapter.dump_python([value], mode="json", by_alias=True, round_trip=True, warnings=False)
        back = _read(adapter, stored)
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{field} cannot be stored as {_type_of(work, name)}: {_why(error)}") from None
    if not _same(back, value):
        raise ValueError(
            f"{field} is annotated as {_type_of(work, name)}, and its {type(value).__name__} would not come back equal."
        )
    return stored


def _type_of(work: Any, name: str) -> str:
    hint = get_type_hints(type(work))[name]
    return hint.__name__ if isinstance(hint, type) else str(hint)


def _read(adapter: Any, stored: Any) -> Any:
    return adapter.validate_json(json.dumps([stored]))[0]


def _default(cls: Any, name: str) -> Any:
    field = cls.__dataclass_fields__[name]
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    if field.default is dataclasses.MISSING:
        raise FieldMissing(f"{cls.__name__}.{name} is not in the stored state, and has no default.")
    return field.default


def _same(back: Any, value: Any) -> bool:
    if back == value:
        return True
    if isinstance(back, datetime) and isinstance(value, datetime):
        # In the hour that clocks repeat, Python calls equal moments of two zones unequal.
        return back.isoformat() == value.isoformat()
    if isinstance(back, list | tuple) and isinstance(value, list | tuple):
        return len(back) == len(value) and all(map(_same, back, value))
    if isinstance(back, dict) and isinstance(value, dict):
        return back.keys() == value.keys() and all(_same(back[key], value[key]) for key in back)
    if type(back) is type(value) and dataclasses.is_dataclass(back):
        return all(_same(getattr(back, each.name), getattr(value, each.name)) for each in dataclasses.fields(back))
    return False


def _why(error: Exception) -> str:
    """Give the reason without the value, which may be a secret."""
    return str(error.errors()[0]["msg"] if hasattr(error, "errors") else error)


@cache
def _adapters(cls: Any) -> dict[str, Any]:
    check_class(cls)
    if not hasattr(cls, "__dataclass_fields__"):
        return {}
    import pydantic  # It takes longer to import than the four apps together.

    try:
        hints = get_type_hints(cls, include_extras=True)
    except NameError as error:
        raise ValueError(f"An annotation of {cls.__qualname__} cannot be resolved: {error}.") from None
    config = pydantic.ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")
    adapters = {}
    for field in dataclasses.fields(cls):
        name, hint = f"{cls.__qualname__}.{field.name}", hints[field.name]
        if field.name in TAKEN_NAMES:
            raise ValueError(f"{name} hides Work's own `{field.name}`. Rename the field, or drop its annotation.")
        if inspect.isfunction(field.default) or inspect.isfunction(getattr(cls, field.name, None)):
            raise ValueError(f"{name} is both a field and a step. Rename one of them.")
        try:
            # In a list, because pydantic takes no config for a bare dataclass or model.
            adapters[field.name] = pydantic.TypeAdapter(list[hint], config=config)  # type: ignore[valid-type]
        except pydantic.PydanticUserError:
            raise ValueError(f"{name} has a type that cannot be stored: {hint}. For a row, store its key.") from None
    return adapters
