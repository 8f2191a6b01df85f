"""OpenTelemetry's current span, for log lines and for the jobs that continue its trace.

Nothing here imports OpenTelemetry unless the site has.
"""

import sys
from typing import Any

API = "opentelemetry.trace"
PARENT = "trace.parent"  # A dumped context's key for the W3C `traceparent`, and after a space any `tracestate`.


def add_ids(top: dict[str, Any], labels: dict[str, str]) -> None:
    """Add the current span's ids to a line's fields. A correlation id that had the trace's place becomes a label."""
    if span := _current_span():
        trace_id = f"{span.trace_id:032x}"
        if top.get("trace.id", trace_id) != trace_id:
            labels["correlation_id"] = top["trace.id"]
        top["trace.id"], top["span.id"] = trace_id, f"{span.span_id:016x}"


def dump_parent() -> str:
    """Return the current span as the value of `PARENT`, or "". Baggage is left out, since it may hold anything."""
    if not _current_span():
        return ""
    headers: dict[str, str] = {}
    _propagator().inject(headers)
    return f"{headers['traceparent']} {headers.get('tracestate', '')}".rstrip()


def load_parent(dumped: str) -> Any:
    """Return an OpenTelemetry context that holds only this span, or is empty."""
    parent, _, state = dumped.partition(" ")
    return _propagator().extract({"traceparent": parent} | ({"tracestate": state} if state else {}))


def _current_span() -> Any:
    # Another thread may be in the middle of importing it.
    if get_span := getattr(sys.modules.get(API), "get_current_span", None):
        span = get_span().get_span_context()
        return span if span.is_valid else None
    return None


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
