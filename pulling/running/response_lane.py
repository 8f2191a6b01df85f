"""Handles stored responses, one at a time, and sends nothing."""

from collections.abc import Callable, Sequence
from functools import partial

from pulling.feed import feeds
from pulling.models import AccountState, ProviderState
from pulling.queues import RESPONSE_LANE, account_in, lane_of, provider_in
from pulling.running import consumers, record, stored_responses
from pulling.running.access import Access
from pulling.running.attempt import PullAttempt, Result
from pulling.running.batches import BatchProcessor
from pulling.running.building import read_attempt
from pulling.running.shares import Batch
from pulling.running.store import Wanted, store
from pulling.transport import Fetch
from scheduled_actions.engine import (
    Claimant,
    ClaimedJob,
    CodeMissing,
    Interrupted,
    Job,
    Shift,
    WorkerLost,
    claiming,
    clock,
    db,
    failures,
    lanes,
    queue,
)

UNREADABLE = (
    "The request was answered, but its stored response cannot be read; has SECRET_KEY changed? "
    "Its feed is not idempotent, so it is not sent again."
)


class ResponseLane(lanes.Lane):
    name = RESPONSE_LANE
    brief = True

    def serve(self, shift: Shift) -> None:
        serve_claim_by_claim(shift, _claim_one, partial(_handle, shift, BatchProcessor(shift)))

    def discarded(self, jobs: list[Job], reason: str) -> None:
        record.end_unsent(jobs, reason)


def serve_claim_by_claim(
    shift: Shift, claim: Callable[[Claimant], list[ClaimedJob]], handle: Callable[[list[ClaimedJob]], None]
) -> None:
    """Serve a lane in which the jobs of each claim are handled together."""
    while shift.active:
        if jobs := shift.claim_by(claim):
            shift.note_progress()
            if not failures.needs_the_cluster_alone(jobs[0]) or shift.isolate(jobs):
                handle(jobs)
                shift.end_isolation()
        elif not shift.wait_for_work():
            return


def _claim_one(who: Claimant) -> list[ClaimedJob]:
    """Claim the most urgent pull, with the twins that share its response."""
    heads = claiming.queues_with_work(RESPONSE_LANE)
    for name in sorted(heads, key=heads.__getitem__):
        with db.transaction():
            ProviderState.objects.filter(name=provider_in(name)).locked().first()
            if claims := store().claim(who, {name: Wanted(1)}, max_bytes=1):
                return claims[name]
    return []


def _handle(shift: Shift, processor: BatchProcessor, jobs: Sequence[ClaimedJob]) -> None:
    # Its answer came some time ago, so it must not be taken as a sign that an outage has ended.
    job, twins = jobs[0]._replace(outage_at=None), jobs[1:]
    try:
        feed = feeds.get(job.code)
    except CodeMissing as error:
        shift.leave_to_other_clusters(jobs, error)
        return
    batch = Batch([job], shift.retry_until_connected(partial(access_of, job.queue)))
    attempt = read_attempt(job, feed, consumers.wanting(feed, job.ref), batch, clock.time())
    attempt = attempt._replace(twins=tuple(twins), was_stored=True)
    if last_error := failures.error_from_last_try(job):
        fetch = _failed(attempt, last_error)
    elif loaded := shift.retry_until_connected(partial(stored_responses.load, attempt)):
        fetch = loaded
    elif attempt.repeatable:
        shift.retry_until_connected(partial(queue.requeue, *jobs, lane=lane_of(job.queue)))
        return
    else:
        fetch = _failed(attempt, WorkerLost(UNREADABLE))

    def process() -> Result:
        try:
            return processor.process_alone(fetch, clock.monotonic())
        finally:
            processor.transaction.close()

    try:
        result = shift.run_user_code(job, process, feed.seconds_for_handler())
    except Interrupted as interrupt:  # Its next claim fails it, in a worker that the handler has not disturbed.
        stopped = {"stop_reason": interrupt.stop_reason, "crashes": job.crashes + 1}
        shift.retry_until_connected(partial(queue.requeue_many, [(each, stopped) for each in jobs]))
    else:
        record.record(shift, [result])


def access_of(name: str) -> Access:
    """Return what a handler needs to know of a queue's account, when nothing is to be sent."""
    account = account_in(name)
    row = None if account is None else AccountState.objects.of(provider_in(name), [account]).first()
    return Access(account, row.pk, row.base_url) if row else Access(account)


def _failed(attempt: PullAttempt, error: Exception) -> Fetch:
    return attempt._replace(error=error).fetch()
