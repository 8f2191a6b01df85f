"""Shapes what Sentry gets from jobs, in a site that has imported it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from logging_json.context import add_context
from logging_json.masking import mask_data
from scheduled_actions.engine import code_paths
from scheduled_actions.engine.execution.failures import is_shortage

SDK = "sentry_sdk"
# The `event.action` of log lines whose errors are given to `capture`. Sentry's logging integration would repeat them.
CAPTURED = frozenset(
    {
        "batch.ended",
        "chore.failed",
        "credentials.failed",
        "execution.ended",
        "hook.failed",
        "poll.ended",
        "pull.ended",
        "sync.ended",
        "tick.failed",
        "unit.ended",
    }
)
TASK_LOGGERS = ("django.tasks", "django_tasks")  # They repeat a task's failure too.
MASKED_PARTS = ("breadcrumbs", "exception", "extra", "logentry", "message", "threads")
UNSAFE_IN_BREADCRUMBS = ("db.params", "http.fragment", "http.query", "url.fragment", "url.query")

_code: ContextVar[str] = ContextVar("paceline_job_code", default="")


def is_imported() -> bool:
    return SDK in sys.modules and hasattr(sys.modules[SDK], "isolation_scope")  # Versions before 2 lack it.


@contextmanager
def naming(code: str) -> Iterator[None]:
    """Have the block's events named after a job's code, and cleared of secrets."""
    token = _code.set(code)
    try:
        yield
    finally:
        _code.reset(token)


@contextmanager
def own_scope() -> Iterator[None]:
    """Give the block a copy of the worker's scope, without the breadcrumbs that the worker has left between jobs."""
    import sentry_sdk

    _add_processor()
    with sentry_sdk.isolation_scope() as scope:
        scope.clear_breadcrumbs()
        scope.set_new_propagation_context()
        yield


def capture(code: str | None, error: BaseException) -> None:
    import sentry_sdk

    code = code or _code.get()
    with naming(code):
        # An error with no traceback, such as a lost worker's, would otherwise be one issue for all code.
        sentry_sdk.capture_exception(error, fingerprint=["{{ default }}", code_paths.name_in(code)])


def flush() -> None:
    import sentry_sdk

    sentry_sdk.flush()


@cache
def _add_processor() -> None:
    from sentry_sdk.scope import add_global_event_processor

    add_global_event_processor(_process)


def _process(event: Any, hint: Any) -> Any:
    code, record = _code.get(), (hint or {}).get("log_record")
    if record and (vars(record).get("event.action") in CAPTURED or (code and record.name in TASK_LOGGERS)):
        return None
    if code and record and record.name == "django.dispatch" and record.exc_info and is_shortage(record.exc_info[1]):
        return None  # The signal's receiver is to be called again.
    if not code or event.get("type"):  # Transactions and check-ins have a type.
        return event
    for part in ("exception", "threads"):
        for value in _values(event, part):
            for frame in (value.get("stacktrace") or {}).get("frames", ()):
                frame.pop("vars", None)  # No masking could know a credential that was only just read.
    event |= {part: mask_data(event[part]) for part in MASKED_PARTS if part in event}
    for breadcrumb in _values(event, "breadcrumbs"):
        for name in UNSAFE_IN_BREADCRUMBS:
            (breadcrumb.get("data") or {}).pop(name, None)
    fields: dict[str, Any] = {}
    add_context(fields, fields)
    event.setdefault("contexts", {})["paceline"] = fields
    return event | {"transaction": code_paths.name_in(code), "transaction_info": {"source": "task"}}


def _values(event: Any, part: str) -> Any:
    return (event.get(part) or {}).get("values", ())
