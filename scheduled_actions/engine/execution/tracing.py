"""The OpenTelemetry spans of jobs. There are none, and nothing is imported, until the site sets a tracer provider."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any

from logging_json import traces
from logging_json.context import job_context
from logging_json.errors import error_fields, without_secrets
from scheduled_actions.engine import code_paths

if TYPE_CHECKING:
    from opentelemetry.trace import Span, Tracer

    from scheduled_actions.engine.jobs.queue import ClaimedJob

Hide = Callable[[str], str]  # Takes out of an error's text the secrets that logs' masking cannot know.


def is_on() -> bool:
    return traces.API in sys.modules and _tracer() is not None


def start(job: "ClaimedJob", lane: str, *, ago: float = 0) -> "Span | None":
    """Start the span of one try of a job, in the trace of the call that asked for it. The caller ends it."""
    if not is_on():
        return None
    known = {"messaging.message.id": str(job.id), "paceline.attempt": job.tries + 1}
    return _start_processing(job, lane, known | ({"paceline.ref": job.ref} if job.ref else {}), _ns(ago), job.context)


def start_shared(job: "ClaimedJob", lane: str, members: Iterable["Span"]) -> "Span":
    """Start the span of one call that serves several jobs of this one's code. It has a trace of its own."""
    from opentelemetry.trace import Link

    links = [Link(member.get_span_context()) for member in members]
    return _start_processing(job, lane, {"messaging.batch.message_count": len(links)}, _ns(0), "", links=links)


def add_request(parent: "Span", name: str, attributes: dict[str, Any], began_ago: float, ended_ago: float) -> None:
    """Add the span of a request that has ended. It failed if it has an `error.type`."""
    from opentelemetry.trace import SpanKind, StatusCode, set_span_in_context

    tracer: Any = _tracer()
    span = tracer.start_span(name, set_span_in_context(parent), SpanKind.CLIENT, attributes, start_time=_ns(began_ago))
    if "error.type" in attributes:
        span.set_status(StatusCode.ERROR)
    span.end(_ns(ended_ago))


@contextmanager
def inside(job: "ClaimedJob", span: "Span | None") -> Iterator[None]:
    """Make a job's span the current one. If it has none, what it asks for joins the trace that asked for it."""
    from opentelemetry import context, trace

    token = context.attach(trace.set_span_in_context(span, context.Context()) if span else _parent(job.context))
    try:
        yield
    finally:
        context.detach(token)


def note_error(error: BaseException, hide: Hide = str) -> None:
    """Mark the current span as failed. Its own `record_exception` would not mask the error."""
    if not is_on():
        return
    from opentelemetry import trace

    if (span := trace.get_current_span()).is_recording():
        fields = error_fields(without_secrets((type(error), error, error.__traceback__), hide))
        kind, text = code_paths.path_of(type(error)).removeprefix("builtins."), fields["error.message"]
        span.set_status(trace.StatusCode.ERROR, text)
        span.set_attribute("error.type", kind)
        stack = hide(fields["error.stack_trace"])
        span.add_event("exception", {"exception.type": kind, "exception.message": text, "exception.stacktrace": stack})


def flush() -> None:
    from opentelemetry import trace

    if force_flush := getattr(trace.get_tracer_provider(), "force_flush", None):
        force_flush()


def _start_processing(
    job: "ClaimedJob", lane: str, attributes: dict[str, Any], start_time: int, dumped: str, **options: Any
) -> "Span":
    from opentelemetry.trace import SpanKind

    name, tracer = code_paths.name_in(job.code), _tracer()
    assert tracer
    attributes |= {
        "messaging.system": "paceline",
        "messaging.operation.type": "process",
        "messaging.operation.name": "process",
        "messaging.destination.name": name,
        "paceline.lane": lane,
    }
    return tracer.start_span(
        f"process {name}", _parent(dumped), SpanKind.CONSUMER, attributes, start_time=start_time, **options
    )


def _parent(dumped: str) -> Any:
    return traces.load_parent(str(job_context(dumped).stored().get(traces.PARENT, "")))


def _ns(seconds_ago: float) -> int:
    return time.time_ns() - int(seconds_ago * 1e9)


def _tracer() -> "Tracer | None":
    get_provider = getattr(sys.modules[traces.API], "get_tracer_provider", None)
    return _tracer_of(get_provider()) if get_provider else None


@cache
def _tracer_of(provider: Any) -> "Tracer | None":
    from opentelemetry import trace

    is_set = not isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider)
    return provider.get_tracer("paceline") if is_set else None
