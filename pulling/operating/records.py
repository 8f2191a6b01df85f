"""Rows as JSON for the commands. No stored request, header or response is among it."""

from dataclasses import asdict
from typing import Any

from logging_json.masking import mask, mask_data
from pulling.models import Failure, PollState, Pull, RejectedRecord
from pulling.operating import accounts, queue, runs, schedules
from pulling.operating.feeds import FeedReport
from pulling.operating.polls import shown_plan, shown_result
from pulling.operating.providers import Usage
from scheduled_actions.engine import clock
from scheduled_actions.operating.records import values_of
from scheduled_actions.operating.terminal import Record


def feed_record(feed: FeedReport) -> Record:
    own = {"feed": feed.path, "provider": feed.queue, "state": feed.state, "stale_after": feed.stale_after}
    return own | asdict(feed.statistics) | _failure(feed.failure)


def _failure(failure: Failure | None) -> Record:
    return {"last_error": mask(failure.error) if failure else "", "failing_since": failure.since if failure else None}


def provider_record(usage: Usage) -> Record:
    return {"name": str(usage.row), "state": usage.state} | _limits(usage)


def account_record(row: Any) -> Record:
    """`row` has been through `accounts.prepare`."""
    own = {"account": row.key, "provider": row.provider, "status": accounts.status_of(row)}
    own |= {"base_url": accounts.shown_base_url(row), "waiting": row.waiting, "in_flight": row.in_flight}
    return own | _limits(row.usage)


def _limits(usage: Usage) -> Record:
    row, left = usage.row, usage.allowances()
    return {
        "rate": ", ".join(limit.text for limit in usage.limits),
        "quotas": [use._asdict() for use in usage.quotas()],
        "used": ", ".join(f"{use.used} of {use.limit}" for use in usage.quotas()),
        "allowances": [
            {"limit": name, "remaining": each.remaining, "resets_at": clock.at(each.resets_at)}
            for name, each in left.items()
        ],
        "left": ", ".join(f"{each.remaining:.0f}" for each in left.values()),
        "paused_until": row.paused_until if row.paused else None,
        "reason": usage.reason(),
        **_failure(usage.failure),
    }


def schedule_record(row: Any) -> Record:
    """`row` has been through `failures.note_on_schedules`."""
    return values_of(row, "id", "feed", "account", "key", "priority", "fired", "missed", "overridden") | {
        "state": schedules.state_of(row),
        "pace": row.describe(),
        "next_at": row.next_at if row.enabled else None,
        "error": mask(row.problem or row.error),
        **_failure(row.failure),
    }


def queued_record(row: Any) -> Record:
    """`row` has been through `waiting.note_waits`."""
    own = {"state": queue.state_of(row), "request": str(row), "properties": mask_data(row.request.properties)}
    own |= {"waits_for": row.waits_for} | _failure(queue.failure_of(row))
    return values_of(row, "id", "feed", "account", "priority", "due_at", "expires_at", "tries") | own


def pull_record(row: Pull) -> Record:
    names = ("feed", "status", "method", "url", "http_status", "due_at", "ended_at", "elapsed", "size", "tries")
    more = ("duplicates", "account", "kept_until", "replayed_at", "retried_at", "retried_as")
    return values_of(row, "id", *names, *more) | {"error": mask(row.error)}


def poll_summary(row: PollState) -> Record:
    names = ("name", "key", "status", "iteration", "errors", "started_at", "next_poll_at", "timeout_at", "ended_at")
    return values_of(row, "id", *names, "account") | {"error": mask(row.error)}


def poll_record(row: PollState) -> Record:
    return poll_summary(row) | {"result": shown_result(row), "plan": shown_plan(row)}


def run_record(row: Any) -> Record:
    """Describe a run that has been through `runs.prepare`."""
    names = ("sync", "account", "status", "priority", "merged_into", "needs_force", "due_at", "started_at", "ended_at")
    own = {"keywords": mask_data(row.keywords), "activity": runs.activity_of(row.leader), "error": mask(row.error)}
    own["waits_for"] = row.held_by
    return values_of(row, "id", *names) | values_of(row.leader, "full", "forced", *row.COUNTS) | own


def rejection_record(row: RejectedRecord) -> Record:
    return values_of(row, "id", "superseded") | {"cause": mask(row.cause), "record": mask_data(row.record)}
