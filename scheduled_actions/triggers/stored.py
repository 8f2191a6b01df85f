"""Triggers rebuilt from their stored form."""

import reprlib
from functools import lru_cache
from typing import Any

from .base import BaseTrigger
from .cron import CronTrigger
from .interval import IntervalTrigger
from .once import OnceTrigger
from .options import Options

_KINDS: dict[object, type[BaseTrigger]] = {kind.kind: kind for kind in (CronTrigger, IntervalTrigger, OnceTrigger)}


def from_json(stored: object) -> BaseTrigger:
    """Rebuild the trigger whose `to_json()` gave `stored`, or raise a ValueError that says what is wrong with it."""
    if not isinstance(stored, dict):
        raise ValueError(f"trigger: expected an object, not {type(stored).__name__}")
    try:
        return _build(**stored)
    except TypeError:  # From the cache, which cannot hash a list or a dict.
        nested = [str(name) for name, value in stored.items() if isinstance(value, list | dict)]
        raise ValueError(f"{', '.join(nested) or 'trigger'}: expected text or a number") from None


@lru_cache(maxsize=4096, typed=True)
def _build(**stored: Any) -> BaseTrigger:
    kind = _KINDS.get(stored.pop("kind", None))
    if kind is None:
        raise ValueError("kind: must be cron, interval or once")
    if kind.argument not in stored:
        raise ValueError(f"{kind.argument}: is missing")
    if unknown := stored.keys() - {kind.argument, "timezone", *Options.__annotations__}:
        raise ValueError(f"trigger: {reprlib.repr(min(unknown))} is not an option of the kind {kind.kind}")
    return kind(**stored)
