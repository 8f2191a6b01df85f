"""logging_json with masking on: through its own Logger, or through a logger of the standard library."""

import contextlib
import logging

import logging_json
from benchmarks.common import LEVEL, SETTINGS, configure_django

bound = contextlib.ExitStack()


def logger(stream, context):
    configure_django("logging_json", LOGGING=logging_json.config(service="bench", stream=stream))
    bound.enter_context(logging_json.log_context(**context))
    if SETTINGS.get("stdlib"):
        write = getattr(logging.getLogger("feeds.live"), LEVEL)
        return lambda minute: write("goal scored", extra={"team": "Ajax", "minute": minute})
    write = getattr(logging_json.Logger("feeds.live"), LEVEL)
    return lambda minute: write("goal scored", team="Ajax", minute=minute)
