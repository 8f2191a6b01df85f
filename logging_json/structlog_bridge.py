"""Write structlog's calls with `dispatch`, as our Logger's are written."""

import logging
from typing import Any, NoReturn

import structlog
from structlog.typing import EventDict

from .dispatch import caller, dispatch
from .fields import EMPTY

_LEVELS = logging.getLevelNamesMapping() | {"EXCEPTION": logging.ERROR}


def configure_structlog() -> None:
    """Configure structlog, unless the site has done so itself."""
    if not structlog.is_configured():
        structlog.configure([_write], wrapper_class=structlog.stdlib.BoundLogger, logger_factory=_get_logger)


def _get_logger(name: str | None = None, *_: Any) -> logging.Logger:
    # structlog's own factory would replace the class of every logger made later with a slower one.
    return logging.getLogger(name or caller().f_globals.get("__name__"))


def _write(logger: logging.Logger, method: str, event: EventDict) -> NoReturn:
    level = _LEVELS.get(method.upper(), logging.INFO)
    if logger.isEnabledFor(level):
        fields = dict(event)
        dispatch(logger, level, fields.pop("event", ""), fields.pop("positional_args", ()), EMPTY, fields)
    raise structlog.DropEvent
