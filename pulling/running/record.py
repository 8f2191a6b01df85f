"""Writes down how pulls ended: their jobs, history and statistics, and what their providers said."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from functools import partial
from operator import attrgetter

from pulling import freshness, traffic, turns
from pulling.accounts import own_base_urls
from pulling.feed import feeds
from pulling.models import Pull, Tally
from pulling.models.queued_pull import stored_request
from pulling.models.sending_state import as_cause
from pulling.models.tally import COUNTS
from pulling.queues import account_in, lane_of
from pulling.running import consumers, feedback, history_rows, kept_responses, outages, stored_responses
from pulling.running.attempt import Outcome, Result
from pulling.running.outages import NO_OUTAGE, Outage
from scheduled_actions.engine import ClaimedJob, ClaimLost, Job, Shift, bulk, clock, db, members, queue

Counts = defaultdict[str, defaultdict[str, int]]  # For each feed, by the names of `Statistics`.
_NO_COUNTS = dict.fromkeys(COUNTS, 0)
_CHARTED_AS = dict.fromkeys(Outcome, "retried") | {
    Outcome.SUCCEEDED: "succeeded",
    Outcome.FAILED: "failed",
    Outcome.THROTTLED: "throttled",
}
_kept_of, _batch_of = attrgetter("kept"), attrgetter("batch")


def record(
    shift: Shift, results: Sequence[Result], failing: Collection[str] = (), *, wait: bool = True
) -> dict[str, Outage]:
    """Record a batch of results, in a number of round trips that does not grow with it. Lost claims are left out.

    `failing` names the providers that are known to be failing. Return the health of those whose rows were updated.
    Unless it may `wait` for their accounts' rows, it can raise `AccountsLocked`.
    """
    # This comes first, since a throttled or refused pull can be claimed again as soon as it is back in the queue.
    health = shift.retry_until_connected(partial(feedback.record, results, failing, wait=wait))
    by_outcome = defaultdict(list)
    for result in results:
        by_outcome[result.decision.outcome].append(result)
    succeeded, failed = by_outcome[Outcome.SUCCEEDED], by_outcome[Outcome.FAILED]
    if ended := [result for result in (*succeeded, *failed) if not result.recorded]:
        shift.retry_until_connected(partial(_end_those_still_held, ended))
    if again := by_outcome[Outcome.RETRY] + by_outcome[Outcome.THROTTLED] + by_outcome[Outcome.UNAUTHORIZED]:
        shift.retry_until_connected(partial(_requeue, again, health))
        shift.retry_until_connected(partial(turns.hold_handed_back, [result.attempt.job for result in again]))
    for result in by_outcome[Outcome.POSTPONED]:
        shift.retry_until_connected(partial(stored_responses.postpone, result))
    if waiting := [result.attempt.job for result in results if result.attempt.access.waits_for_results]:
        shift.retry_until_connected(partial(turns.add, turns.best_priorities((j.queue, j.priority) for j in waiting)))
    if watched := {result.attempt.feed.dotted_path for result in succeeded if result.attempt.feed.stale_after}:
        shift.retry_until_connected(partial(freshness.refresh, watched))
    waited = sum([result.attempt.claimed_at - result.attempt.job.due_at for result in succeeded])
    shift.count(succeeded=len(succeeded), failed=len(failed), waited=waited)
    return health


def end(results: Sequence[Result], *, commit: bool = False) -> None:
    """Record pulls that succeeded or failed for good, or raise `ClaimLost` if any is no longer this worker's.

    With `commit`, the same round trip commits the caller's transaction and begins another.
    """
    now = clock.now()
    history = list(map(history_rows.of_result, results))
    records = [
        bulk.Insertion(Pull, history, {"ended_at": now}),
        _tallies(_counts(history), _errors(history), now, results),
    ]
    if any(map(_kept_of, results)):
        records.append(kept_responses.insertion(results, history))
    jobs = [result.attempt.job for result in results] + [twin for result in results for twin in result.attempt.twins]
    if any(map(_batch_of, jobs)):
        records += members.records_of(_ends(results, history))
    if not (wanted := [result for result in results if result.attempt.consumers]):
        queue.finish_all(jobs, records, chain=commit)
        return
    with db.transaction():
        queue.finish_all(jobs, records)
        for consumer in consumers.registered:
            if own := [result for result in wanted if consumer in result.attempt.consumers]:
                consumer.record(own)


def end_unsent(jobs: list[Job], status: str) -> None:
    """Record pulls that were cancelled, expired or given up on. The engine has deleted their jobs."""
    now, rows = clock.now(), []
    wanted = defaultdict(list)
    base_urls = own_base_urls(job.queue for job in jobs)
    for job in [job for job in jobs if job.code != turns.CODE]:
        request = stored_request(job.code, job.payload, account_in(job.queue), base_urls.get(job.queue, ""))
        wanting = consumers.wanting(feeds.find(job.code), job.ref)
        may_be_retried = not any(consumer.replaces_handlers for consumer in wanting)
        rows.append(history_rows.of_unsent(job, request, status, may_be_retried=may_be_retried))
        for consumer in wanting:
            wanted[consumer].append(job)
    bulk.insert(Pull, rows, ended_at=now)
    _tallies(_counts(rows), _errors(rows), now).run()
    for consumer, own in wanted.items():
        consumer.discarded(own, status)


def _ends(results: Sequence[Result], history: list[bulk.Values]) -> list[members.End]:
    return [
        members.End(job, members.FAILED if result.error else members.SUCCEEDED, row["error"])
        for result, row in zip(results, history, strict=True)
        for job in result.attempt.jobs
    ]


def _no_counts() -> Counts:
    return defaultdict(partial(defaultdict, int))


def _counts(history: list[bulk.Values]) -> Counts:
    counts = _no_counts()
    for row in history:
        counted = counts[row["feed"]]
        counted[row["status"]] += 1
        if row["duplicates"]:
            counted["duplicates"] += row["duplicates"]
        if row["http_status"] == 304 and row["status"] == "succeeded":
            counted["not_modified"] += 1
    return counts


def _errors(history: list[bulk.Values]) -> dict[str, str]:
    return {row["feed"]: _headline(row["error"]) for row in history if row["error"]}


def _headline(error: str) -> str:
    return as_cause(error.strip().partition("\n")[0])


def _tallies(counts: Counts, errors: dict[str, str], now: datetime, tried: Sequence[Result] = ()) -> bulk.Insertion:
    requests: defaultdict[str, list[traffic.Sent]] = defaultdict(list)
    for each in tried:
        if not (attempt := each.attempt).error:
            sent = attempt.job.queue, _CHARTED_AS[each.decision.outcome], attempt.request.cost, each.elapsed
            requests[attempt.feed.dotted_path].append(sent)
    zeros = _NO_COUNTS if len(counts) > 1 else {}  # The rows of one insert have the same keys.
    rows = [
        {
            **zeros,
            **counted,
            "feed": feed,
            "last_success_at": now if "succeeded" in counted else None,
            "last_failure_at": None if counted.keys().isdisjoint(("failed", "retries", "throttled")) else now,
            "last_error": errors.get(feed, ""),
            "requests": traffic.as_text(requests[feed], now.timestamp()),
        }
        for feed, counted in counts.items()
    ]
    return bulk.Insertion(Tally, rows)


def _end_those_still_held(results: list[Result]) -> None:
    while results:
        try:
            end(results)
            return
        except ClaimLost:
            held = queue.still_held([job for result in results for job in result.attempt.jobs])
            results = [_with_twins_among(held, result) for result in results if result.attempt.job.id in held]


def _with_twins_among(held: set[int], result: Result) -> Result:
    twins = tuple(twin for twin in result.attempt.twins if twin.id in held)
    return result._replace(attempt=result.attempt._replace(twins=twins))


def _requeue(results: list[Result], health: dict[str, Outage]) -> None:
    now = clock.time()
    counts = _no_counts()
    errors = {each.attempt.job.id: _headline(each.error_text) for each in results}
    with db.transaction():
        back = queue.requeue_many(
            [
                (job, _next_try(job, each, errors[each.attempt.job.id], health.get(job.queue, NO_OUTAGE), now))
                for each in results
                for job in each.attempt.jobs
            ]
        )
        tried = [result for result in results if any(job.id in back for job in result.attempt.jobs)]
        for result in tried:
            counted = counts[result.attempt.feed.dotted_path]
            if result.error:  # Credentials that ran out are no failure, though the request is charted.
                counted["throttled" if result.decision.outcome is Outcome.THROTTLED else "retries"] += 1
        latest = {each.attempt.feed.dotted_path: errors[each.attempt.job.id] for each in tried if each.error}
        _tallies(counts, latest, clock.at(now), tried).run()


def _next_try(job: ClaimedJob, result: Result, error: str, outage: Outage, now: float) -> bulk.Values:
    decision, throttled = result.decision, result.decision.outcome is Outcome.THROTTLED
    outage_at = (
        outages.arrival_of(result) if decision.provider_failed and outage.is_first_failure_of(job) else job.outage_at
    )
    is_first = not (job.tries or job.snoozes or job.outage_at)
    return {
        **({"error": error} if error else {}),
        **({"failing_since": clock.at(now)} if error and is_first else {}),
        "lane": lane_of(job.queue),
        # A pull that only its provider's or account's state holds back is ready at once, and so keeps its place.
        "due_at": now + decision.wait if decision.wait or decision.uses_a_try else None,
        "tries": job.tries + decision.uses_a_try,
        "snoozes": job.snoozes + throttled,
        "renewals": job.renewals + 1 if decision.outcome is Outcome.UNAUTHORIZED else 0,
        "outage_at": outage_at and clock.at(outage_at),
    }
