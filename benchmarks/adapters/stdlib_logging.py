"""The standard library's logging with a JSON formatter. A filter copies the bound context onto each record."""

import contextvars
import logging

import ecs_logging
from pythonjsonlogger.json import JsonFormatter
from pythonjsonlogger.orjson import OrjsonFormatter

from benchmarks.common import LEVEL, SETTINGS

FIELDS = "%(levelname)s %(name)s %(message)s"
FORMATTERS = {
    "json": lambda: JsonFormatter(FIELDS, timestamp=True),
    "orjson": lambda: OrjsonFormatter(FIELDS, timestamp=True),
    "ecs": ecs_logging.StdlibFormatter,
}
bound = contextvars.ContextVar("bound")


def add_context(record):
    record.__dict__.update(bound.get())
    return True


def logger(stream, context):
    bound.set(context)
    handler = logging.StreamHandler(stream)
    handler.setFormatter(FORMATTERS[SETTINGS["formatter"]]())
    handler.addFilter(add_context)
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    log = logging.getLogger("feeds.live")
    write = getattr(log, LEVEL)
    return lambda minute: write("goal scored", extra={"team": "Ajax", "minute": minute})
