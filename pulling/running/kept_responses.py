"""Keeps responses after their pulls have ended, so that they can be replayed."""

from collections.abc import Sequence

from pulling.feed import Feed
from pulling.models import KeptResponse
from pulling.running import stored_responses
from pulling.running.attempt import Kept, PullAttempt, Result
from pulling.transport import Fetch
from scheduled_actions.conf import conf
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import bulk, clock


def to_keep(fetch: Fetch) -> Kept | None:
    """Return a fetch's response with all that a replay needs, unless it is of a kind that is never kept."""
    attempt: PullAttempt = fetch.tag
    job, response = attempt.job, fetch.response
    if attempt.feed.keep_responses is False or not (
        attempt.is_for_the_feed and stored_responses.is_worth_storing(fetch)
    ):
        return None
    assert response is not None
    parts = stored_responses.packed(response, payload=job.payload, queue=job.queue, ref=job.ref)
    return Kept(parts, response.received_at or clock.now(), clock.at(clock.time() + _seconds(attempt.feed)))


def insertion(results: Sequence[Result], history: Sequence[bulk.Values]) -> bulk.Insertion:
    """Return the rows for these results' responses, and note in their rows of history how long those last."""
    rows = []
    for result, pull in zip(results, history, strict=True):
        pull["received_at"] = result.kept and result.kept.received_at
        pull["kept_until"] = result.kept and result.kept.until
        if result.kept:
            shared = {"job_id": pull["job_id"], "kept_until": result.kept.until}
            shared["account_queue"] = None if pull["account"] is None else result.attempt.job.queue
            rows += [shared | {"part": number, "data": part} for number, part in enumerate(result.kept.parts)]
    return bulk.Insertion(KeptResponse, rows)


def _seconds(feed: type[Feed]) -> float:
    return to_seconds(feed.keep_responses, "keep_responses") if feed.keep_responses else conf().HISTORY
