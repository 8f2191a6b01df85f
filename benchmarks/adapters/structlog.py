"""structlog: through the standard library, as django-structlog's manual sets it up, or on its own, writing bytes."""

import logging

import orjson
import structlog
from structlog import contextvars, processors, stdlib

from benchmarks.common import LEVEL, SETTINGS


def through_stdlib(stream):
    handler = logging.StreamHandler(stream)
    handler.setFormatter(stdlib.ProcessorFormatter(processor=processors.JSONRenderer()))
    logging.basicConfig(handlers=[handler], level=logging.INFO)
    chain = [contextvars.merge_contextvars, stdlib.filter_by_level, processors.TimeStamper(fmt="iso")]
    chain += [stdlib.add_logger_name, stdlib.add_log_level, stdlib.PositionalArgumentsFormatter()]
    chain += [processors.StackInfoRenderer(), processors.format_exc_info, processors.UnicodeDecoder()]
    chain += [stdlib.ProcessorFormatter.wrap_for_formatter]
    structlog.configure(chain, logger_factory=stdlib.LoggerFactory(), cache_logger_on_first_use=True)
    return structlog.get_logger("feeds.live").bind()


def native(stream):
    chain = [contextvars.merge_contextvars, processors.add_log_level, processors.format_exc_info]
    chain += [processors.TimeStamper(fmt="iso"), processors.JSONRenderer(orjson.dumps)]
    wrapper, factory = structlog.make_filtering_bound_logger(logging.INFO), structlog.BytesLoggerFactory(stream.buffer)
    structlog.configure(chain, wrapper_class=wrapper, logger_factory=factory, cache_logger_on_first_use=True)
    return structlog.get_logger().bind(logger="feeds.live")


def logger(stream, context):
    log = native(stream) if SETTINGS["native"] else through_stdlib(stream)
    contextvars.bind_contextvars(**context)
    write = getattr(log, LEVEL)
    return lambda minute: write("goal scored", team="Ajax", minute=minute)
