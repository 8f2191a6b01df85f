"""Build the value of Django's `LOGGING` setting."""

import logging
import os
import re
import sys
from collections.abc import Iterable, Mapping
from typing import IO, Any, Literal

from . import fields as placing
from . import masking
from .formatters import ConsoleFormatter, JsonFormatter
from .handler import LineHandler
from .logger import Logger, add_setter
from .records import mask_all_records
from .values import SHORTEST_CUT, Limits

# ECS's field sets, and what our envelope or a shipper adds. Text under one of these gets a line rejected.
_TAKEN = re.compile(
    "agent|as|client|cloud|container|data_stream|destination|device|dll|dns|ecs|email|error|event|faas|fields|file"
    "|geo|group|hash|host|http|input|kubernetes|labels|log|message|network|observer|orchestrator|organization|os"
    "|package|process|registry|related|rule|server|service|source|span|tags|threat|tls|trace|transaction|url|user"
    "|user_agent|vulnerability|correlation_id|request_id|user_id|exc_info|extra|stack_info|stacklevel"
)


def config(
    service: str | None = None,
    level: int | str = "INFO",
    *,
    levels: Mapping[str, int | str] | None = None,
    format: Literal["json", "console"] = "json",
    stream: IO[Any] | str | None = None,
    environment: str | None = None,
    version: str | None = None,
    fields: Iterable[str] = (),
    secret_names: Iterable[str] = (),
    max_value_bytes: int = 32_000,
    max_line_bytes: int = 48_000,
) -> dict[str, Any]:
    """Return a value for Django's `LOGGING`: an ordinary `dictConfig` dictionary, which a site may add to.

    Only `fields` and `secret_names` take effect at once, so that modules which the settings import can rely on them.
    """
    form = str(format).strip().lower()
    if form not in ("json", "console"):
        raise ValueError(f"format must be 'json' or 'console', not {format!r}")
    if not (stream is None or hasattr(stream, "write") or str(stream).startswith("ext://")):
        raise ValueError(f"stream must be an open file or a name such as 'ext://sys.stdout', not {stream!r}")
    _check_size("max_value_bytes", max_value_bytes, SHORTEST_CUT)
    _check_size("max_line_bytes", max_line_bytes, 16_384)
    root_level = _level("level", level)
    loggers: dict[str, dict[str, Any]] = {
        # Django's DEBUG lines hold SQL with its parameters, which cannot be masked.
        "django": {"handlers": ["mail_admins"], "level": max(root_level, logging.INFO), "propagate": True},
        # These two set up handlers of their own, for plain text.
        "django.server": {"handlers": [], "level": logging.NOTSET, "propagate": True},
        "django-q": {"handlers": [], "level": logging.NOTSET, "propagate": True},
    }
    for name, value in (levels or {}).items():
        loggers.setdefault(name, {})["level"] = _level(f"levels[{name!r}]", value)
    masking.add_secret_names(_as_list(secret_names))
    _declare(_as_list(fields))  # After the secret names: it also clears the cache of which fields are secret.
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "filters": {"require_debug_false": {"()": "django.utils.log.RequireDebugFalse"}},
        "formatters": {
            "json": {"()": JsonFormatter, "service": service, "environment": environment, "version": version},
            "console": {"()": _console_formatter, "stream": stream},
        },
        "handlers": {
            "lines": {
                "()": _start,
                "formatter": form,
                "stream": stream,
                "max_value_bytes": max_value_bytes,
                "max_line_bytes": max_line_bytes,
            },
            "mail_admins": {
                "class": "logging_json.mail.MaskedAdminEmailHandler",
                "level": "ERROR",
                "filters": ["require_debug_false"],
            },
        },
        "root": {"handlers": ["lines"], "level": root_level},
        "loggers": loggers,
    }


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _check_size(option: str, size: int, least: int) -> None:
    if not isinstance(size, int) or size < least:
        raise ValueError(f"{option} must be an integer of at least {least}, not {size!r}")


def _level(option: str, level: int | str) -> int:
    text = str(level).strip().upper()
    number = int(text) if text.isdecimal() else logging.getLevelNamesMapping().get(text)
    if number is None:
        raise ValueError(f"{option} must be DEBUG, INFO, WARNING, ERROR, CRITICAL or a number, not {level!r}")
    return number


def _declare(names: list[str]) -> None:
    new = [name for name in names if name not in placing.declared and name not in placing.PREDEFINED]
    for name in new:
        if not isinstance(name, str) or not re.fullmatch(r"[a-z][a-z0-9_]{0,63}", name):
            raise ValueError(f"fields: {name!r} must be lower-case letters, digits and underscores")
        if _TAKEN.fullmatch(name) or hasattr(Logger, name):
            raise ValueError(f"fields: {name!r} is taken by the Elastic Common Schema or by Logger")
    placing.declare(new)
    for name in new:
        add_setter(name)


def _console_formatter(stream: IO[Any] | None) -> ConsoleFormatter:
    isatty = getattr(stream or sys.stderr, "isatty", lambda: False)
    return ConsoleFormatter(colour=isatty() and not os.environ.get("NO_COLOR"))


def _start(stream: IO[Any] | None, max_value_bytes: int, max_line_bytes: int) -> LineHandler:
    """Build the handler, and do the set-up that `dictConfig` has no key for."""
    from .structlog_bridge import configure_structlog  # Slow to import.

    Limits.value, Limits.line = max_value_bytes, max_line_bytes
    mask_all_records()
    logging.captureWarnings(True)
    configure_structlog()
    return LineHandler(stream)
