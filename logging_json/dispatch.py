"""Take a call of our Logger, or of structlog, to the handlers."""

import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from types import FrameType
from typing import Any

from .context import add_context
from .errors import error_fields, find_exception
from .fields import EMPTY, Fields, add
from .formatters import JsonFormatter
from .handler import LineHandler
from .records import RESERVED, MaskedRecord, mask_record
from .values import clean, interpolate

_now = datetime.now
_record_factory = logging.getLogRecordFactory
_CALL_HANDLERS: object = logging.Logger.callHandlers
if getattr(_CALL_HANDLERS, "__globals__", None) is not vars(logging):  # Replaced before this import.
    _CALL_HANDLERS = None
_KEYWORDS = frozenset({"exc_info", "extra", "stack_info", "stacklevel"})
_INTERNAL = ("logging_json.", "structlog.")


def dispatch(
    logger: logging.Logger, level: int, message: object, args: tuple[Any, ...], bound: Fields, fields: dict[str, Any]
) -> None:
    """Write one line. `fields` may hold the standard library's keywords too, and is used up."""
    try:
        exc_info = stack_info = None
        stacklevel = 1
        if not _KEYWORDS.isdisjoint(fields):
            exc_info, stack_info, stacklevel = take_keywords(fields)
        top: dict[str, Any] = {}
        labels: dict[str, str] = {}
        add_context(top, labels)
        if bound is not EMPTY:
            bound.copy_to(top, labels)
        add(top, labels, fields)
        handler = None if stack_info else _only_handler(logger)
        if handler is None:
            record = _make_record(logger, level, message, args, exc_info, stack_info, stacklevel)
            _attach(record, top, labels, fields)
            logger.handle(record)
        elif level >= handler.level:
            if exc_info:
                top |= error_fields(exc_info)
            text = clean(message if type(message) is str and not args else interpolate(message, args))
            formatter: JsonFormatter = handler.formatter  # type: ignore[assignment]
            handler.write(formatter.render(_now(UTC), level, logger.name, text, top, labels))
    except Exception as error:
        # A closed stream, or a fault in someone's handler or filter.
        with suppress(Exception):
            sys.stderr.write(f"Could not log {clean(interpolate(message, args))!r}: {clean(repr(error))}\n")


def take_keywords(fields: dict[str, Any]) -> tuple[Any, bool, int]:
    """Remove and return `exc_info`, `stack_info` and `stacklevel`, and spread `extra` among the fields."""
    if type(fields.get("extra")) is dict:
        fields |= fields.pop("extra")
    stacklevel = fields.pop("stacklevel", 1)
    exc_info = find_exception(fields.pop("exc_info", None))
    return exc_info, fields.pop("stack_info", False) is True, stacklevel if type(stacklevel) is int else 1


def caller(stacklevel: int = 1) -> FrameType:
    """Return the frame that made the log call."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_INTERNAL):
        frame = frame.f_back
    while frame.f_back and stacklevel > 1:
        frame, stacklevel = frame.f_back, stacklevel - 1
    return frame


def _only_handler(logger: logging.Logger) -> LineHandler | None:
    """Return our handler if nothing else would see the record, for making one costs as much as the whole line.

    This is asked at every call, because handlers come and go. Sentry adds none: it replaces `callHandlers`.
    """
    if logger.filters or _record_factory() is not MaskedRecord or type(logger).callHandlers is not _CALL_HANDLERS:
        return None
    found = None
    current: logging.Logger | None = logger
    while current is not None:
        if handlers := current.handlers:
            if found is not None or len(handlers) > 1:
                return None
            found = handlers[0]
        current = current.parent if current.propagate else None
    if type(found) is LineHandler and not found.filters and isinstance(found.formatter, JsonFormatter):
        return found
    return None


def _make_record(
    logger: logging.Logger,
    level: int,
    message: object,
    args: tuple[Any, ...],
    exc_info: Any,
    stack_info: bool | None,
    stacklevel: int,
) -> logging.LogRecord:
    frame = caller(stacklevel)
    stack = "Stack (most recent call last):\n" + "".join(traceback.format_stack(frame)) if stack_info else None
    if type(message) is not str or (len(args) == 1 and type(args[0]) not in (str, int, float)):
        # LogRecord inspects a lone argument, which can raise.
        message, args = interpolate(message, args), ()
    code = frame.f_code
    record = logger.makeRecord(
        logger.name, level, code.co_filename, frame.f_lineno, message, args, exc_info, code.co_name, None, stack
    )
    if type(record) is not MaskedRecord:
        mask_record(record)
    return record


def _attach(record: logging.LogRecord, top: dict[str, Any], labels: dict[str, str], given: dict[str, Any]) -> None:
    """Put the fields on the record as `extra=` would, which is where other handlers look."""
    attributes = vars(record)
    for name, text in (labels | top).items():
        if name not in RESERVED:
            value = given.get(name)
            unchanged = type(value) in (int, float) and text == interpolate(value, ())
            # Django's error mail reports on the request itself.
            is_request = name == "request" and hasattr(type(value), "get_full_path")
            attributes[name] = value if unchanged or is_request else text
    attributes["_fields"] = top, labels
