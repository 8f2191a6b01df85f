"""The two forms of a line: JSON for an index, and coloured text for a developer."""

import logging
import os
import re
import socket
from datetime import UTC, datetime
from typing import Any

import orjson

from . import records
from .forks import after_fork
from .values import SHORTEST_CUT, Limits, cut, cut_middle

ECS_VERSION = "8.11.0"
_OPTIONS = orjson.OPT_UTC_Z | orjson.OPT_APPEND_NEWLINE
_LEVELS = {level: logging.getLevelName(level).lower() for level in (10, 20, 30, 40, 50)}
_from_timestamp = datetime.fromtimestamp
_pid = os.getpid()


def level_name(level: int) -> str:
    return _LEVELS.get(level) or str(logging.getLevelName(level)).lower()


class JsonFormatter(logging.Formatter):
    """Format a record as one line of ECS JSON. It suits any handler."""

    def __init__(self, service: str | None = None, environment: str | None = None, version: str | None = None) -> None:
        super().__init__()
        constants = {
            "ecs.version": ECS_VERSION,
            "service.name": service,
            "service.environment": environment,
            "service.version": version,
            "event.dataset": service,
            "host.name": socket.gethostname(),
        }
        self._envelope = dict.fromkeys(("@timestamp", "log.level", "message", "log.logger", "process.pid"))
        self._envelope |= {name: cut(str(value), SHORTEST_CUT) for name, value in constants.items() if value}

    def format(self, record: logging.LogRecord) -> str:
        return self.render_record(record)[:-1].decode()

    def render_record(self, record: logging.LogRecord) -> bytes:
        message, top, labels = records.read(record)
        when = _from_timestamp(record.created, UTC)
        return self.render(when, record.levelno or 0, record.name or "root", message, top, labels)

    def render(
        self, when: datetime, level: int, logger: str, message: str, top: dict[str, Any], labels: dict[str, str]
    ) -> bytes:
        """Return a line, with its newline, from parts that are already masked."""
        line: dict[str, Any] = self._envelope | top
        line["@timestamp"] = when
        line["log.level"] = _LEVELS.get(level) or level_name(level)
        line["message"] = message
        line["log.logger"] = logger if logger.isascii() else cut(logger, Limits.value)
        line["process.pid"] = _pid
        if labels:
            line["labels"] = labels
        encoded = orjson.dumps(line, option=_OPTIONS)
        if not encoded.isascii():
            encoded = _escape_separators(encoded)
        return encoded if len(encoded) <= Limits.line else self._shrink(line)

    def _shrink(self, line: dict[str, Any]) -> bytes:
        """Cut the longest values further, then drop the last fields, until the line fits."""
        limit = Limits.value
        labels = line.pop("labels", {})
        while True:
            encoded = _escape_separators(orjson.dumps(line | {"labels": labels, "tags": ["cut"]}, option=_OPTIONS))
            if len(encoded) <= Limits.line:
                return encoded
            if limit > SHORTEST_CUT:
                limit = max(limit // 2, SHORTEST_CUT)
                labels = {name: cut(text, limit) for name, text in labels.items()}
                line = {name: cut_middle(text, limit) if type(text) is str else text for name, text in line.items()}
            elif labels:
                labels = dict(list(labels.items())[: len(labels) // 2])
            else:
                line = dict(list(line.items())[: (len(line) + len(self._envelope)) // 2])


class ConsoleFormatter(JsonFormatter):
    """Format a record for reading: time, level, message and fields, then any traceback, indented."""

    _COLOURS = {"debug": "2", "info": "32", "warning": "33", "error": "31", "critical": "1;31"}
    _CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")

    def __init__(self, colour: bool = False) -> None:
        super().__init__()
        self._colour = colour

    def render(
        self, when: datetime, level: int, logger: str, message: str, top: dict[str, Any], labels: dict[str, str]
    ) -> bytes:
        name = level_name(level)
        fields = {key: value for key, value in (top | labels).items() if not key.startswith("error.")}
        parts = [
            self._paint("2", f"{when.astimezone():%H:%M:%S.%f}"[:-3]),
            self._paint(self._COLOURS.get(name, "0"), f"{name:8}"),
            self._paint("1", message),
            self._paint("34", f"[{logger}]"),
            *(f"{self._paint('36', key)}={self._paint('35', str(value))}" for key, value in fields.items()),
        ]
        trace = [f"    {self._paint('31', row)}" for row in top.get("error.stack_trace", "").splitlines()]
        return cut("\n".join([" ".join(parts), *trace]), Limits.line - 1).encode() + b"\n"

    def _paint(self, code: str, text: str) -> str:
        # Escaped, a client's text can neither start a line nor drive the terminal.
        text = self._CONTROL.sub(lambda control: repr(control[0])[1:-1], text)
        return f"\x1b[{code}m{text}\x1b[0m" if self._colour else text


def _escape_separators(encoded: bytes) -> bytes:
    """Escape the characters that JSON allows bare, but at which some readers end a line."""
    for separator in "\x85\u2028\u2029":
        encoded = encoded.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return encoded


def _note_pid() -> None:
    global _pid
    _pid = os.getpid()


after_fork(_note_pid)
