"""Fields that belong to the work in hand, and how they are passed to the job that continues it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import orjson

from . import traces
from .fields import EMPTY, Fields, add

__all__ = ["dump_context", "job_context", "log_context"]

MOST_DUMPED_BYTES = 4096
_PREFIX = "structlog_"
_current: ContextVar[Fields] = ContextVar("logging_json", default=EMPTY)


@cache
def _structlog_variables() -> dict[str, ContextVar[Any]]:
    """Return structlog's live table of what `bind_contextvars` sets. A variable that holds Ellipsis is unbound.

    The table is private, so pyproject.toml bounds structlog's version. The public `get_contextvars` would copy and
    scan the whole context for every line and every job.
    """
    from structlog.contextvars import _CONTEXT_VARS  # Slow to import, and settings files import this package.

    return _CONTEXT_VARS


def add_context(top: dict[str, Any], labels: dict[str, str]) -> None:
    """Add the current context to a line's fields."""
    _add_fields(top, labels)
    if traces.API in sys.modules:
        traces.add_ids(top, labels)


def _add_fields(top: dict[str, Any], labels: dict[str, str]) -> None:
    current = _current.get()
    if current is not EMPTY:
        current.copy_to(top, labels)
    if variables := _structlog_variables():
        for name, variable in variables.copy().items():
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


def dump_context(*, with_trace: bool = True) -> str:
    """Return the current context as masked JSON text of at most 4 KB, or "" if there is none.

    Leave out the trace for work that recurs for ever.
    """
    top: dict[str, Any] = {}
    labels: dict[str, str] = {}
    _add_fields(top, labels)
    if with_trace and traces.API in sys.modules and (parent := traces.dump_parent()):
        top[traces.PARENT] = parent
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

    def stored(self) -> dict[str, Any]:
        try:
            stored = orjson.loads(self._dumped or "{}")
        except orjson.JSONDecodeError:
            return {}
        return stored if isinstance(stored, dict) else {}

    def flat(self) -> dict[str, Any]:
        stored = self.stored()
        stored.pop(traces.PARENT, None)
        return stored | {name: value for name, value in self._fields.items() if value is not None}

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
