"""Log calls that would give one path two types, or break the envelope, if fields were written as given."""

import logging

import structlog

from logging_json import Logger, log_context

KEYS = (
    *("event", "error", "user_agent", "a", "a.b", "a.b.c", "", ".", "a..b", " ", "*", "_id", "labels", "labels.x"),
    *("message", "@timestamp", "log", "log.level", "service.name", "host", "url", "user", "http", "ecs", "tags"),
    *("event.duration", "event.action", "client.ip", "error.message", "http.response.status_code", "component"),
    *("user_id", "request_id", "any_id_0", "event_id_prov_a.b", "name", "args", "k" * 1000),
)
VALUES = ("2026-01-02", 7, "seven", {"b": {"c": 1}}, [1, "x"], 1.5, True, 10**30, float("nan"), "é" * 40_000, "\ud800")
RESERVED = {"message", "name", "args"}  # The standard library refuses these in `extra`.


def log_conflicts():
    """Make the calls, and return how many lines they should give."""
    calls = 0
    for key in KEYS:
        for value in VALUES:
            Logger("conflicts").info("conflict", **{key: value})
            with log_context(**{key: value}):
                structlog.get_logger("conflicts").info("conflict")
            logging.getLogger("conflicts").info("conflict", extra={} if key in RESERVED else {key: value})
            calls += 3
    return calls
