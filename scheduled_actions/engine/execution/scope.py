"""What wraps every job, in every lane. It may run on any thread, many thousand times a second."""

import decimal
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any, TypeVar

from django.core.cache import caches

from logging_json.context import job_context
from scheduled_actions.engine.execution import sentry, tracing

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from scheduled_actions.engine.jobs.queue import ClaimedJob

T = TypeVar("T")
_has_caches = ContextVar("paceline_has_caches", default=False)


def job_scope(job: "ClaimedJob", span: "Span | None" = None, /, **log_fields: Any) -> AbstractContextManager[None]:
    """Return the context in which a job's code runs and its end is logged. `span` is from `tracing.start`."""
    logged = job_context(job.context, **log_fields)
    return _watched(job, span, logged) if sentry.is_imported() or tracing.is_on() else logged


@contextmanager
def _watched(job: "ClaimedJob", span: "Span | None", logged: job_context) -> Iterator[None]:
    with logged, sentry.naming(job.code), tracing.inside(job, span) if tracing.is_on() else nullcontext():
        yield


def in_own_context(function: Callable[..., T], /, *args: Any) -> T:
    """Call a function so that the next job sees nothing that it leaves in a context variable.

    That is where Django keeps the active language, time zone and URLconf, and Sentry and OpenTelemetry their state.
    """
    if not _has_caches.get():
        _share_caches()
    return copy_context().run(_with_own_objects, function, args)


def _share_caches() -> None:
    """Django keeps its cache clients in the context too. One made inside a job would connect anew for each job."""
    _has_caches.set(True)
    for alias in caches:
        with suppress(Exception):  # A job that uses this cache gets the same error.
            caches[alias]


def _with_own_objects(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    """A copied context shares its values with the original, and these two libraries change theirs in place."""
    decimal.setcontext(decimal.getcontext().copy())
    if sentry.is_imported():
        with sentry.own_scope():
            return function(*args)
    return function(*args)
