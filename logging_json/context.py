"""Fields that belong to the work in hand, and their journey to the job that continues it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import orjson

from .fields import EMPTY, Fields, add

__all__ = ["dump_context", "job_context", "log_context"]

MOST_DUMPED_BYTES = 4096
_PREFIX = "structlog_"
# structlog's public way copies and scans the whole context, which would cost more than the rest of a line.
# This is its own table of variables, once it has been imported. One that holds Ellipsis is unbound.
_variables: dict[str, ContextVar[Any]] | None = None
_current: ContextVar[Fields] = ContextVar("logging_json", default=EMPTY)


def _structlog_variables() -> dict[str, ContextVar[Any]]:
    global _variables
    if _variables is None:
        _variables = getattr(sys.modules.get("structlog.contextvars"), "_CONTEXT_VARS", None)
    return _variables or {}


def add_context(top: dict[str, Any], labels: dict[str, str]) -> None:
    """Add the current context to a line's fields."""
    current = _current.get()
    if current is not EMPTY:
        current.copy_to(top, labels)
    if _variables is None or _variables:
        for name, variable in _structlog_variables().copy().items():
            if (value := variable.get()) is not ...:
                add(top, labels, {name.removeprefix(_PREFIX): value})


@contextmanager
def log_context(**fields: Any) -> Iterator[None]:
    """Put these fields on every line written inside the block, and on those of the work that it queues."""
    former = _current.get()
    variables = _structlog_variables()
    rivals = [variables.get(_PREFIX + name) for name, value in fields.items() if value is not None]
    hidden = [(variable, variable.get()) for variable in rivals if variable and variable.get() is not ...]
    try:
        _current.set(Fields(former, fields))
        for variable, _ in hidden:
            variable.set(...)
        yield
    finally:
        _current.set(former)
        for variable, value in hidden:
            variable.set(value)


def dump_context() -> str:
    """Return the current context as masked JSON text of at most 4 KB, or "" if there is none."""
    top: dict[str, Any] = {}
    labels: dict[str, str] = {}
    add_context(top, labels)
    if not top and not labels:
        return ""
    fields = top | labels
    dumped = orjson.dumps(fields)
    if len(dumped) > MOST_DUMPED_BYTES:
        # Ids are what a search needs: keep the top-level fields first, and the short before the long.
        room, kept = MOST_DUMPED_BYTES - 1, {}
        for name in sorted(fields, key=lambda name: (name in labels, len(str(fields[name])))):
            if (size := len(orjson.dumps({name: fields[name]})) - 1) <= room:
                kept[name] = fields[name]
                room -= size
        dumped = orjson.dumps(kept)
    return dumped.decode()


class job_context(Fields):
    """Replace the whole context with a dumped one plus `fields`, and put the former back on exit.

    Nothing is parsed until a line needs it. Text that is not a dumped context counts as empty.
    """

    __slots__ = ("_dumped", "_fields", "_former", "_hidden")

    def __init__(self, dumped: str | None, /, **fields: Any) -> None:
        self._dumped = dumped
        self._fields = fields
        self.generation = -1

    def flat(self) -> dict[str, Any]:
        try:
            stored = orjson.loads(self._dumped or "{}")
        except orjson.JSONDecodeError:
            stored = None
        given = {name: value for name, value in self._fields.items() if value is not None}
        return stored | given if isinstance(stored, dict) else given

    def __enter__(self) -> None:
        self._former = _current.get()
        variables = _structlog_variables()
        self._hidden = _unbind(variables) if variables else ()
        _current.set(self)

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        _current.set(self._former)
        if variables := _structlog_variables():
            _unbind(variables)
            for variable, value in self._hidden:
                variable.set(value)


def _unbind(variables: dict[str, ContextVar[Any]]) -> list[tuple[ContextVar[Any], Any]]:
    bound = []
    for variable in tuple(variables.values()):
        if (value := variable.get()) is not ...:
            bound.append((variable, value))
            variable.set(...)
    return bound
