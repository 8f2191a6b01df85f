"""The fluent, immutable logger."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from datetime import timedelta
from itertools import count
from logging import CRITICAL, DEBUG, ERROR, INFO, WARNING
from typing import Any, Literal, Self

from .context import log_context
from .dispatch import dispatch, take_keywords
from .errors import stack_trace
from .fields import EMPTY, Fields, safe_name
from .values import Limits, clean, cut, interpolate, to_text

Tee = Callable[[int, str], object]


class Logger:
    """A standard library logger with fields. Every setter returns a child, and no log call raises."""

    __slots__ = ("_fields", "_logger", "_tees")

    def __init__(self, name: str | None = None) -> None:
        self._logger = logging.getLogger(name)
        self._fields = EMPTY
        self._tees: tuple[Tee, ...] = ()

    def __repr__(self) -> str:
        return f"<Logger {self.name} {Fields(self._fields).flat()}>"

    @property
    def name(self) -> str:
        return self._logger.name

    def bind(self, /, **fields: Any) -> Self:
        """Return a child with these fields. `None` sets nothing."""
        return self._child(Fields(self._fields, fields), self._tees)

    def tee(self, callback: Tee) -> Self:
        """Return a child that also calls `callback(level, text)` at INFO and above, whatever level is configured.

        The text is the masked message, the call's own fields and any traceback.
        """
        return self._child(self._fields, (*self._tees, callback))

    def context(self) -> AbstractContextManager[None]:
        """Return a `log_context` of this logger's fields."""
        return log_context(**self._fields.flat())

    def component(self, value: object) -> Self:
        return self.bind(component=value)

    def sport(self, value: object) -> Self:
        return self.bind(sport=value)

    def provider(self, value: object) -> Self:
        return self.bind(provider=value)

    def event_type(self, value: object) -> Self:
        return self.bind(event_type=value)

    def player_id(self, value: object) -> Self:
        return self.bind(player_id=value)

    def execution(self, value: object) -> Self:
        return self.bind(execution=value)

    def analytics_id(self, value: object) -> Self:
        return self.bind(analytics_id=value)

    def class_name(self, value: object) -> Self:
        """Set `class_name` from a name or a class."""
        return self.bind(class_name=value.__name__ if isinstance(value, type) else value)

    def event_id(self, value: object, provider: object) -> Self:
        """Set `event_id_prov_<provider>`: that provider's id for a match."""
        return self.bind(**{f"event_id_prov_{_suffix(provider)}": value})

    def stage_id(self, value: object, provider: object) -> Self:
        """Set `stage_id_prov_<provider>`."""
        return self.bind(**{f"stage_id_prov_{_suffix(provider)}": value})

    def team_id(self, value: object, provider: object) -> Self:
        """Append `team_id_prov_<provider>_<i>`, counting from 0."""
        return self._append(f"team_id_prov_{_suffix(provider)[:64]}", value)

    def any_id(self, value: object) -> Self:
        """Append `any_id_<i>`, counting from 0."""
        return self._append("any_id", value)

    def is_enabled_for(self, level: int) -> bool:
        """Say whether a call at this level would go anywhere."""
        return self._logger.isEnabledFor(level) or (bool(self._tees) and level >= INFO)

    def debug(self, message: object, /, *args: Any, **fields: Any) -> None:
        if self._logger.isEnabledFor(DEBUG):
            dispatch(self._logger, DEBUG, message, args, self._fields, fields)

    def info(self, message: object, /, *args: Any, **fields: Any) -> None:
        self._log(INFO, message, args, fields)

    def warning(self, message: object, /, *args: Any, **fields: Any) -> None:
        self._log(WARNING, message, args, fields)

    def error(self, message: object, /, *args: Any, **fields: Any) -> None:
        self._log(ERROR, message, args, fields)

    def exception(self, message: object, /, *args: Any, **fields: Any) -> None:
        """Log at ERROR, with the exception being handled."""
        self._log(ERROR, message, args, {"exc_info": True} | fields)

    def critical(self, message: object, /, *args: Any, **fields: Any) -> None:
        self._log(CRITICAL, message, args, fields)

    def log(self, level: int | str, message: object, /, *args: Any, **fields: Any) -> None:
        """Log at a level given by number or name. An unknown one counts as ERROR, so that the line is seen."""
        self._log(level if isinstance(level, int) else _level_number(level), message, args, fields)

    def event(
        self,
        action: str,
        message: object,
        /,
        *args: Any,
        level: int = INFO,
        outcome: Literal["success", "failure", "unknown"] | None = None,
        duration: float | timedelta | None = None,
        **fields: Any,
    ) -> None:
        """Log something to chart, with `event.action`, `event.outcome` and `event.duration` (given in seconds)."""
        if not isinstance(level, int):
            level = _level_number(level)
        if self._tees and level >= INFO:
            self._tell_tees(level, message, args, fields)
        if self._logger.isEnabledFor(level):
            fields["event.action"] = action
            fields["event.outcome"] = outcome
            fields["event.duration"] = None if duration is None else _nanoseconds(duration)
            dispatch(self._logger, level, message, args, self._fields, fields)

    def _log(self, level: int, message: object, args: tuple[Any, ...], fields: dict[str, Any]) -> None:
        if self._tees and level >= INFO:
            self._tell_tees(level, message, args, fields)
        if self._logger.isEnabledFor(level):
            dispatch(self._logger, level, message, args, self._fields, fields)

    def _tell_tees(self, level: int, message: object, args: tuple[Any, ...], fields: dict[str, Any]) -> None:
        fields = fields.copy()
        exc_info = take_keywords(fields)[0]
        pairs = [f"{name}={value}" for name, value in Fields(None, fields).flat().items()]
        text = " ".join([clean(interpolate(message, args)), *pairs])
        if exc_info:
            text += f"\n{stack_trace(exc_info)}"
        text = cut(text.replace("\0", r"\x00"), Limits.line)  # PostgreSQL refuses NUL in text.
        for callback in self._tees:
            try:
                callback(level, text)
            except Exception:
                dispatch(self._logger, ERROR, "A tee of this logger failed", (), self._fields, {"exc_info": True})

    def _append(self, prefix: str, value: object) -> Self:
        names = (f"{prefix}_{index}" for index in count())
        return self.bind(**{next(name for name in names if name not in self._fields.top): value})

    def _child(self, fields: Fields, tees: tuple[Tee, ...]) -> Self:
        child = object.__new__(type(self))
        child._logger, child._fields, child._tees = self._logger, fields, tees
        return child


def add_setter(name: str) -> None:
    """Give every Logger a setter for a site's own field."""

    def setter(self: Logger, value: object) -> Logger:
        return self.bind(**{name: value})

    setattr(Logger, name, setter)


def _suffix(provider: object) -> str:
    return safe_name(to_text(provider))


def _level_number(level: object) -> int:
    return logging.getLevelNamesMapping().get(to_text(level).strip().upper(), ERROR)


def _nanoseconds(duration: Any) -> Any:
    with suppress(Exception):
        return round((duration.total_seconds() if isinstance(duration, timedelta) else float(duration)) * 1e9)
    return to_text(duration)
