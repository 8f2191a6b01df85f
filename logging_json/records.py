"""The standard library's records: masked for every handler, and read for our lines."""

import logging
from itertools import islice
from typing import Any

from . import masking
from .context import add_context, job_context
from .errors import error_fields, find_exception, stack_trace, without_secrets
from .fields import add
from .masking import MASK, mask, mask_data
from .secret_names import is_secret
from .values import Limits, clean, cut_middle, interpolate

_init_record = logging.LogRecord.__init__
_BLANK = logging.LogRecord("", 0, "", 0, "", None, None)
_STANDARD_ATTRIBUTES = len(vars(_BLANK))
RESERVED = frozenset(dir(_BLANK)) | {"asctime", "message"}
_NOT_FIELDS = RESERVED | {"_fields", "_trace", "_logger", "_name", "_from_structlog", "_record"}


class MaskedRecord(logging.LogRecord):
    """A record that is masked before any handler sees it."""

    def __init__(
        self,
        name: str,
        level: int,
        pathname: str,
        lineno: int,
        msg: object,
        args: Any,
        exc_info: Any,
        func: str | None = None,
        sinfo: str | None = None,
        **_: Any,
    ) -> None:
        _init_record(self, name, level, pathname, lineno, msg, args, exc_info, func, sinfo)
        if args or exc_info or sinfo or type(msg) is not str or msg not in masking.harmless:
            mask_record(self)


def mask_all_records() -> None:
    """Install a record factory that masks, keeping the site's own if it has one."""
    inner = logging.getLogRecordFactory()
    if inner is logging.LogRecord:
        logging.setLogRecordFactory(MaskedRecord)
    elif getattr(inner, "__module__", None) != __name__:

        def factory(*args: Any, **kwargs: Any) -> logging.LogRecord:
            record = inner(*args, **kwargs)
            mask_record(record)
            return record

        logging.setLogRecordFactory(factory)


def mask_record(record: logging.LogRecord) -> None:
    """Mask a record's message and exception. One that holds no secret keeps its template and arguments."""
    template, args = record.msg, record.args
    if type(template) is str and not args:
        record.msg = mask(template)
    elif type(template) is not dict:  # structlog's ProcessorFormatter needs its dictionary.
        masked = mask(interpolate(template, args))
        if not _gives(record, masked):
            # Some formatters, such as uvicorn's, unpack the arguments: keep them apart if that is enough.
            if isinstance(args, tuple):
                record.args = tuple(mask(arg) if type(arg) is str else arg for arg in args)
            if not _gives(record, masked):
                record.msg, record.args = masked, ()
    if record.exc_info and (exc_info := find_exception(record.exc_info)):
        record.exc_text = record._trace = stack_trace(exc_info)
        record.exc_info = without_secrets(exc_info)
    if record.stack_info:
        record.stack_info = mask(record.stack_info)


def mask_extras(record: logging.LogRecord) -> None:
    """Mask what `extra=` put on a record, which happens after the factory has seen it."""
    for name, value in _extras(record).items():
        if isinstance(name, str) and is_secret(name):
            vars(record)[name] = MASK
        elif type(value) in (str, dict, list):
            vars(record)[name] = mask_data(value)


def read(record: logging.LogRecord) -> tuple[str, dict[str, Any], dict[str, str]]:
    """Return a record's message, top-level fields and labels."""
    top: dict[str, Any] = {}
    labels: dict[str, str] = {}
    extras = _extras(record)
    message, exc_info = record.msg, record.exc_info
    if placed := record.__dict__.get("_fields"):
        top, labels = placed[0].copy(), placed[1].copy()
        extras = {name: value for name, value in extras.items() if name not in top and name not in labels}
    else:
        if "request" in extras and record.name.startswith("django."):
            # Django reports a 4xx or 5xx after the middleware has returned, and its context with it.
            job_context(getattr(extras.pop("request"), "_log_context", "")).copy_to(top, labels)
        add_context(top, labels)
    if type(message) is dict and "_logger" in vars(record):  # From a site's own structlog configuration.
        extras |= message
        message, exc_info = extras.pop("event", ""), extras.pop("exc_info", exc_info)
    add(top, labels, extras)
    if exc_info is not None and (found := find_exception(exc_info)):
        top |= error_fields(found, vars(record).get("_trace"))
    elif trace := record.exc_text or record.stack_info:
        top["error.stack_trace"] = cut_middle(mask(trace), Limits.value)
    if record.args or type(message) is not str:
        message = interpolate(message, record.args)
    return clean(message), top, labels


def _extras(record: logging.LogRecord) -> dict[str, Any]:
    extras = dict(islice(record.__dict__.items(), _STANDARD_ATTRIBUTES, None))
    if _NOT_FIELDS.isdisjoint(extras):
        return extras
    return {name: value for name, value in extras.items() if name not in _NOT_FIELDS}


def _gives(record: logging.LogRecord, message: str) -> bool:
    try:
        return record.getMessage() == message
    except Exception:
        return False
