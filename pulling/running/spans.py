"""The OpenTelemetry spans of pulls. They are made once the answer is in, and so cost the network threads nothing."""

from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pulling.running.attempt import PullAttempt
from pulling.transport import Fetch
from pulling.transport.urls import origin_of
from scheduled_actions.engine import clock, code_paths, tracing

if TYPE_CHECKING:
    from opentelemetry.trace import Span

METHODS = ("CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "TRACE")  # The conventions' own.


def start(fetch: Fetch, arrived_at: float, lane: str) -> "Span | None":
    """Start a pull's span as of its claim, with a child for its request if that reached a client."""
    if not tracing.is_on():
        return None
    attempt: PullAttempt = fetch.tag
    now, claimed_at = clock.monotonic(), min(clock.to_monotonic(attempt.claimed_at), arrived_at)
    span = tracing.start(attempt.job, lane, ago=now - claimed_at)
    if span and span.is_recording() and fetch.last_origin:
        sent_at = max(arrived_at - fetch.response.elapsed, claimed_at) if fetch.response else claimed_at
        name = fetch.method if fetch.method in METHODS else "HTTP"
        tracing.add_request(span, name, _attributes(fetch), now - sent_at, now - arrived_at)
    return span


def _attributes(fetch: Fetch) -> dict[str, Any]:
    attempt: PullAttempt = fetch.tag
    server, is_known = urlsplit(origin_of(fetch.url)), fetch.method in METHODS
    status = fetch.response.status if fetch.response else None
    failure = code_paths.path_of(type(fetch.error)) if fetch.error else str(status) if (status or 0) >= 400 else None
    attributes = {
        "http.request.method": fetch.method if is_known else "_OTHER",
        "http.request.method_original": None if is_known else fetch.method,
        "http.request.resend_count": attempt.job.tries or None,
        "http.response.status_code": status,
        "url.full": attempt.request.shown_url,
        "server.address": server.hostname,
        "server.port": server.port or (443 if server.scheme == "https" else 80),
        "error.type": failure,
    }
    return {name: value for name, value in attributes.items() if value is not None}
