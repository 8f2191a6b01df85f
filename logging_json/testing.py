"""Capture log lines in a site's tests."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson

from .formatters import JsonFormatter
from .structlog_bridge import configure_structlog

__all__ = ["Lines", "capture"]


class Lines(list[dict[str, Any]]):
    """Lines as an index would get them: parsed JSON, masked."""

    @property
    def messages(self) -> list[str]:
        return [line["message"] for line in self]

    def events(self, action: str) -> "Lines":
        """Return the lines with this `event.action`."""
        return Lines(line for line in self if line.get("event.action") == action)


class _Collector(logging.Handler):
    def __init__(self, level: int | str) -> None:
        super().__init__(level)
        self.lines = Lines()
        configured = (handler.formatter for handler in logging.root.handlers)
        self._json = next((each for each in configured if type(each) is JsonFormatter), JsonFormatter())

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append(orjson.loads(self._json.render_record(record)))


@contextmanager
def capture(level: int | str = logging.DEBUG, logger: str | None = None) -> Iterator[Lines]:
    """Collect the lines of `logger` (by default, of all) from `level` up, on every thread of this process."""
    configure_structlog()
    source = logging.getLogger(logger)
    collector = _Collector(level.strip().upper() if isinstance(level, str) else level)
    former = source.level
    source.setLevel(min(collector.level, source.getEffectiveLevel()))
    source.addHandler(collector)
    try:
        yield collector.lines
    finally:
        source.removeHandler(collector)
        source.setLevel(former)
