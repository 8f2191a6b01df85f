"""Makes attempts of claimed jobs, and hands back the jobs that this worker must not send."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, partial

from pulling.errors import Unsendable
from pulling.feed import Feed, feeds
from pulling.queues import lane_of
from pulling.request import Request
from pulling.running import consumers
from pulling.running.attempt import PullAttempt, twin_key
from pulling.running.consumers import ResponseConsumer
from pulling.running.shares import Batch
from pulling.transport.fetch import SAFE_TO_REPEAT
from scheduled_actions.engine import ClaimedJob, CodeMissing, Shift, WorkerLost, clock, failures, queue

MAY_HAVE_BEEN_SENT = (
    "The worker died, and may have sent this request. Its feed is not idempotent, so it is not sent again."
)


def build_attempts(shift: Shift, batches: Sequence[Batch]) -> list[PullAttempt]:
    """Return an attempt for each set of twins among these jobs, in order."""
    now, find_feed = clock.time(), cache(feeds.find)
    wanting: Callable[..., tuple[ResponseConsumer, ...]] = cache(consumers.wanting)
    attempts: dict[int, PullAttempt] = {}
    twins, without_code, set_apart = defaultdict(list), defaultdict(list), []
    for batch in batches:
        for job in batch.jobs:
            if not (feed := find_feed(job.code)):
                without_code[job.code].append(job)
                continue
            attempt = read_attempt(job, feed, wanting(feed, job.ref), batch, now)
            if job.stop_reason:
                attempt = _after_a_stop(attempt)
            if (first := attempts.setdefault(key := twin_key(job), attempt)) is attempt:
                continue
            if first.error or attempt.error:
                set_apart.append(job)  # A job that cannot be sent fails alone, and its twins get a claim of their own.
            else:
                twins[key].append(job)
    for key, group in twins.items():
        attempts[key] = attempts[key]._replace(twins=tuple(group))
    if set_apart:
        shift.release(set_apart)
    for code, group in without_code.items():
        shift.leave_to_other_clusters(group, CodeMissing(f"No feed is named {code}."))
    return _prepared_by_consumers(shift, _in_the_right_queue(shift, list(attempts.values())))


def read_attempt(
    job: ClaimedJob, feed: type[Feed], wanting: tuple[ResponseConsumer, ...], batch: Batch, now: float
) -> PullAttempt:
    access = batch.access
    error: BaseException | None = access.login_error
    try:
        request = Request.from_payload(job.payload)
        request.url = feed.absolute(request.url, access.base_url)
    except (AttributeError, KeyError, TypeError, ValueError) as cause:
        request, error = (
            Request("http://unreadable.invalid/"),
            Unsendable(f"The stored request cannot be read: {cause}"),
        )
    request.feed = feed
    if access.account is not None:
        request.account, request.account_base_url = access.account, access.base_url
        if not feed.provider:
            error = Unsendable(f"The request has an account, and {feed.__name__} no longer has a provider.")
    if request.cost > access.most_cost:
        error = Unsendable(f"Its cost is {request.cost}, which a limit of {access.most_cost} could never allow.")
    repeatable = request.method in SAFE_TO_REPEAT or feed.idempotent
    return PullAttempt(job, feed, request, repeatable, wanting, batch.outage, now, access, (), None, error)


def _after_a_stop(attempt: PullAttempt) -> PullAttempt:
    error = attempt.error if attempt.repeatable else WorkerLost(MAY_HAVE_BEEN_SENT)
    return attempt._replace(error=failures.error_from_last_try(attempt.job) or error)


def _in_the_right_queue(shift: Shift, attempts: list[PullAttempt]) -> list[PullAttempt]:
    """Move the pulls whose feed has had a new provider since the call, so that the new one's limits apply to them."""
    kept, moves = [], []
    for attempt in attempts:
        request = attempt.request
        if attempt.error or (name := attempt.feed.queue_for(request.url, request.account)) == attempt.job.queue:
            kept.append(attempt)
        else:
            moves += [(job, {"queue": name, "lane": lane_of(name)}) for job in attempt.jobs]
    if moves:
        shift.retry_until_connected(partial(queue.requeue_many, moves))
    return kept


def _prepared_by_consumers(shift: Shift, attempts: list[PullAttempt]) -> list[PullAttempt]:
    for consumer in consumers.registered if any(attempt.consumers for attempt in attempts) else ():
        if places := [place for place, attempt in enumerate(attempts) if consumer in attempt.consumers]:
            prepared = shift.retry_until_connected(partial(consumer.prepare, [attempts[place] for place in places]))
            for place, attempt in zip(places, prepared, strict=True):
                attempts[place] = attempt
    return attempts
