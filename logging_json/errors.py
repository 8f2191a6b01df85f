"""Exceptions as they are logged: masked, and without local variables."""

import sys
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any

from .masking import mask
from .values import Limits, clean, cut_middle, printable

ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None]
_LONGEST_CHAIN = 100


def find_exception(exc_info: Any) -> ExcInfo | None:
    """Read `exc_info` as the standard library does: an exception, a triple, or a flag for the current one."""
    if isinstance(exc_info, tuple) and len(exc_info) == 3:
        error, trace = exc_info[1:]
        if isinstance(error, BaseException):
            return type(error), error, trace if isinstance(trace, TracebackType) else None
        return None
    error = exc_info if isinstance(exc_info, BaseException) else sys.exception() if exc_info else None
    return None if error is None else (type(error), error, error.__traceback__)


def stack_trace(exc_info: ExcInfo) -> str:
    """Return the masked traceback, with its causes."""
    try:
        text = "".join(traceback.format_exception(*exc_info))
    except Exception:
        text = f"{exc_info[0].__name__}: {printable(exc_info[1])}"
    return cut_middle(mask(text.rstrip("\n")), Limits.value)


def error_fields(exc_info: ExcInfo, trace: str | None = None) -> dict[str, str]:
    """Return the ECS fields of an exception."""
    return {
        "error.type": clean(exc_info[0].__name__),
        "error.message": clean(printable(exc_info[1])),
        "error.stack_trace": trace or stack_trace(exc_info),
    }


def without_secrets(exc_info: ExcInfo, hide: Callable[[str], str] = str) -> ExcInfo:
    """Return the exception itself, or a look-alike with masked text if it or a cause holds a secret.

    Sentry and Django's error mail print the exception object, not our text. The original may still be
    on its way up the stack, so it is never changed. `hide` takes out what only the caller knows to be secret.
    """
    chain = _related(exc_info[1])
    if all(mask(hide(text)) == text for error in chain for text in (printable(error), *_notes(error))):
        return exc_info
    copies: dict[int, BaseException] = {}
    for error in reversed(chain):
        kind, text = type(error), mask(hide(printable(error)))
        members = [copies[id(member)] for member in _members(error) if id(member) in copies]
        names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
        if members:
            message = mask(hide(getattr(error, "message", text)))
            copy = type(kind.__name__, (ExceptionGroup,), names)(message, members)
        else:
            copy = type(kind.__name__, (Exception,), names)(text)
        for note in _notes(error):
            copy.add_note(mask(hide(note)))
        copies[id(error)] = copy.with_traceback(error.__traceback__)
    for error in chain:
        copy = copies[id(error)]
        copy.__cause__, copy.__context__ = copies.get(id(error.__cause__)), copies.get(id(error.__context__))
        copy.__suppress_context__ = error.__suppress_context__
    first = copies[id(exc_info[1])]
    return type(first), first, exc_info[2]


def _related(first: BaseException) -> list[BaseException]:
    chain = [first]
    for error in chain:
        for other in (error.__cause__, error.__context__, *_members(error)):
            if other is not None and len(chain) < _LONGEST_CHAIN and not any(other is seen for seen in chain):
                chain.append(other)
    return chain


def _members(error: BaseException) -> tuple[BaseException, ...]:
    return error.exceptions if isinstance(error, BaseExceptionGroup) else ()


def _notes(error: BaseException) -> list[str]:
    notes = vars(error).get("__notes__")
    return [printable(note) for note in notes] if isinstance(notes, list) else []
