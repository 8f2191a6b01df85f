"""The `PACELINE` setting, typed and with its defaults."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from difflib import get_close_matches
from functools import cache
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from scheduled_actions.durations import to_seconds

DAY = 86_400.0
MOST_HANDLER_THREADS = 32
SPARE_HANDLER_THREADS = 2  # Beside `HANDLER_THREADS`, for when slow handlers hold all of those.


@dataclass(frozen=True)
class Settings:
    """Every float but `RATE_MARGIN` is a duration, in seconds."""

    QUEUES: Sequence[str] | None = None
    LEASE: float = 30.0
    POLL_INTERVAL: float = 0.1
    SHIFT: float = 60.0
    STOP_GRACE: float = 5.0
    HANDLER_TIMEOUT: float = 60.0
    HANDLER_THREADS: int = 4
    PULL_WORKERS: int = 2
    RATE_MARGIN: float = 0.03
    HISTORY: float = 30 * DAY
    PULL_HISTORY: float = DAY
    EVENT_ID_HISTORY: float = 30 * DAY
    KEEP_EXECUTIONS: int = 10
    OVERDUE: float = 60.0
    MONITORING_TOKEN: str = ""


TYPES = {field.name: field.type for field in fields(Settings)}


def clean(key: str, value: Any) -> Any:
    """Return the value to use for one key, or raise `ValueError` with the reason."""
    name = f'PACELINE["{key}"]'
    if key not in TYPES:
        near = get_close_matches(str(key).upper(), TYPES, n=1)
        raise ValueError(f"{name} is not a setting." + (f' Did you mean "{near[0]}"?' if near else ""))
    if key == "QUEUES":
        if value is None:
            return None
        if isinstance(value, list | tuple | set) and all(isinstance(queue, str) for queue in value):
            return sorted(value)
        raise ValueError(f"{name} must be a list of queue names, or None for all.")
    if key == "RATE_MARGIN":
        if isinstance(value, float | int) and 0 < value <= 1:
            return float(value)
        raise ValueError(f"{name} must be a fraction above 0, such as 0.03.")
    if TYPES[key] is float:
        return to_seconds(value, name, allow_zero=key.endswith("HISTORY"))
    if TYPES[key] is int:
        least, most = int(key != "KEEP_EXECUTIONS"), MOST_HANDLER_THREADS if key == "HANDLER_THREADS" else 10_000
        if type(value) is int and least <= value <= most:
            return value
        raise ValueError(f"{name} must be a whole number from {least} to {most}.")
    if isinstance(value, str | None):
        return value or ""
    raise ValueError(f"{name} must be text.")


@cache
def conf() -> Settings:
    return Settings(**{key: clean(key, value) for key, value in getattr(settings, "PACELINE", {}).items()})


@receiver(setting_changed)
def _forget(setting: str, **_: Any) -> None:
    if setting == "PACELINE":
        conf.cache_clear()
