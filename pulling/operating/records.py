"""Rows as JSON for the commands. No stored request, header or response is among it."""

from dataclasses import asdict

from logging_json.masking import mask, mask_data
from pulling.models import PollState, ProviderState, Pull, QueuedPull, ScheduledPull
from pulling.operating import queue, schedules
from pulling.operating.feeds import FeedReport
from pulling.operating.polls import shown_plan, shown_result
from pulling.operating.providers import Usage
from scheduled_actions.operating.records import values_of
from scheduled_actions.operating.terminal import Record


def feed_record(feed: FeedReport) -> Record:
    own = {"feed": feed.path, "provider": feed.queue, "state": feed.state, "stale_after": feed.stale_after}
    return own | asdict(feed.statistics)


def provider_record(row: ProviderState) -> Record:
    usage = Usage(row)
    return {
        "name": row.name,
        "state": usage.state,
        "rate": ", ".join(limit.text for limit in usage.limits),
        "quotas": [use._asdict() for use in usage.quotas()],
        "used": ", ".join(f"{use.used} of {use.limit}" for use in usage.quotas()),
        "paused_until": row.paused_until if row.paused else None,
        "reason": usage.closure(),
    }


def schedule_record(row: ScheduledPull) -> Record:
    return values_of(row, "id", "feed", "key", "priority", "fired", "missed") | {
        "state": schedules.state_of(row),
        "pace": row.describe(),
        "next_at": row.next_at if row.enabled else None,
        "error": mask(row.problem or row.error),
    }


def queued_record(row: QueuedPull) -> Record:
    own = {"state": queue.state_of(row), "request": str(row), "properties": mask_data(row.request.properties)}
    return values_of(row, "id", "feed", "priority", "due_at", "expires_at", "tries") | own


def pull_record(row: Pull) -> Record:
    names = ("feed", "status", "method", "url", "http_status", "due_at", "ended_at", "elapsed", "size", "tries")
    return values_of(row, "id", *names, "duplicates") | {"error": mask(row.error)}


def poll_summary(row: PollState) -> Record:
    names = ("name", "key", "status", "iteration", "errors", "started_at", "next_poll_at", "timeout_at", "ended_at")
    return values_of(row, "id", *names) | {"error": mask(row.error)}


def poll_record(row: PollState) -> Record:
    return poll_summary(row) | {"result": shown_result(row), "plan": shown_plan(row)}
