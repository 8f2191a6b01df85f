"""Replays kept responses. Those of one feed go in order, over all clusters."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import groupby

from logging_json import Logger
from pulling import encryption
from pulling.feed import Feed, feeds
from pulling.models import KeptResponse, Pull
from pulling.models.schedule_ref import ScheduleRef
from pulling.queues import REPLAY_LANE
from pulling.response import ReplayedResponse
from pulling.running import consumers, stored_responses
from pulling.running.attempt import Outcome, Result
from pulling.running.building import read_attempt
from pulling.running.replaying import Replay, ReplayProcessor
from pulling.running.response_lane import access_of, serve_claim_by_claim
from pulling.running.shares import Batch
from scheduled_actions.engine import (
    Claimant,
    ClaimedJob,
    ClaimLost,
    CodeMissing,
    Interrupted,
    Job,
    Shift,
    StopReason,
    claiming,
    clock,
    db,
    failures,
    lanes,
    queue,
)

log = Logger("pulling")
BATCH_BYTES = 20_000_000  # Of the bodies in one call of `on_responses`, unless one alone has more.
UNREADABLE = "its response cannot be read; has SECRET_KEY changed?"


class ReplayLane(lanes.Lane):
    name = REPLAY_LANE

    def most_shifts(self) -> int:
        return 1

    def serve(self, shift: Shift) -> None:
        serve_claim_by_claim(shift, _claim, partial(_replay, shift))


def _claim(who: Claimant) -> list[ClaimedJob]:
    """Claim the first jobs of a feed that may share a call, unless an earlier one of that feed has yet to end."""
    heads = claiming.queues_with_work(REPLAY_LANE)
    for name in sorted(heads, key=heads.__getitem__):
        of_feed, feed = Job.objects.filter(lane=REPLAY_LANE, queue=name, priority=0), feeds.find(name)
        ready = of_feed.filter(state=Job.State.READY).runnable_on(who.cluster).order_by("priority", "pk")
        with db.transaction():
            jobs = claiming.read_locked(ready, who, feed.batch_size if feed and feed._takes_batches else 1)
            if jobs and not of_feed.filter(state__in=Job.State.values, pk__lt=jobs[0].id).exists():
                return claiming.take(list(_first_batch(jobs)), who)
    return []


def _first_batch(jobs: list[ClaimedJob]) -> Iterator[ClaimedJob]:
    """Yield the jobs up to one of another account, of a pull that is among them already, or that is too much."""
    sizes = dict(Pull.objects.filter(pk__in=[int(job.payload) for job in jobs]).values_list("pk", "size"))
    seen: set[str] = set()
    total = 0
    for job in jobs:
        total += sizes.get(int(job.payload)) or 0
        if seen and (job.key != jobs[0].key or job.payload in seen or total > BATCH_BYTES):
            return
        if seen and (job.stop_reason or jobs[0].stop_reason):  # It may be what killed a worker, so it goes alone.
            return
        seen.add(job.payload)
        yield job


def _replay(shift: Shift, jobs: list[ClaimedJob]) -> None:
    try:
        feed = feeds.get(jobs[0].code)
    except CodeMissing as error:
        shift.leave_to_other_clusters(jobs, error)
        return
    replays = shift.retry_until_connected(partial(_load, feed, jobs))
    try:
        for _, alike in groupby(replays, key=lambda replay: replay.had_succeeded):
            _hand_over(shift, list(alike))
    except Interrupted as interrupt:  # Its next claim fails one that ran alone, and has those of a batch run alone.
        alone = {"stop_reason": interrupt.stop_reason, "crashes": jobs[0].crashes + 1}
        stopped = alone if len(jobs) == 1 else {"stop_reason": StopReason.CRASHED}
        shift.retry_until_connected(partial(queue.requeue_many, [(job, stopped) for job in jobs]))


def _hand_over(shift: Shift, replays: list[Replay]) -> None:
    processor = ReplayProcessor(shift, replays)

    for results in processor.process_batch(
        [(replay.fetch, clock.monotonic()) for replay in replays], shift.run_user_code
    ):
        for result in results:
            if not result.recorded:
                shift.retry_until_connected(partial(_record, processor, result))


def _record(processor: ReplayProcessor, result: Result) -> None:
    if result.decision.outcome is Outcome.POSTPONED:
        queue.requeue(result.attempt.job, due_at=clock.time() + result.decision.wait)
    elif result.decision.outcome is not Outcome.CLAIM_LOST:
        with suppress(ClaimLost):
            processor.end([result])


def _load(feed: type[Feed], jobs: Sequence[ClaimedJob]) -> list[Replay]:
    """Return the replays of jobs that have one account, and end the jobs whose responses are not to be had."""
    pulls = Pull.objects.filter(kept_until__isnull=False).in_bulk([int(job.payload) for job in jobs])
    rows = KeptResponse.objects.filter(job_id__in=[pull.job_id for pull in pulls.values()]).order_by("part")
    parts = defaultdict(list)
    for job_id, data in rows.values_list("job_id", "data"):
        parts[job_id].append(data)
    replays, skipped, access = [], {}, None
    for job in jobs:
        if not (pull := pulls.get(int(job.payload))) or pull.job_id not in parts:
            skipped[job] = "its response is no longer kept"
            continue
        try:
            response, head = stored_responses.unpacked(parts.pop(pull.job_id), ReplayedResponse)
        except encryption.Unreadable:
            skipped[job] = UNREADABLE
            continue
        # Its schedule has gone on since, or has ended, so what its handler asks for is no part of that.
        ref = None if ScheduleRef.parse(head["ref"]) else head["ref"]
        as_pulled = job._replace(payload=head["payload"], queue=head["queue"], ref=ref)
        access = access or access_of(as_pulled.queue)
        attempt = read_attempt(
            as_pulled, feed, consumers.wanting(feed, as_pulled.ref), Batch([as_pulled], access), clock.time()
        )
        fetch = attempt._replace(error=failures.error_from_last_try(job) or attempt.error).fetch()
        fetch.response = response
        replays.append(Replay(pull, fetch))
    if skipped:
        with db.transaction():
            queue.finish(list(skipped))
            unreadable = [int(job.payload) for job, cause in skipped.items() if cause == UNREADABLE]
            Pull.objects.filter(pk__in=unreadable).update(error=f"It was not replayed: {UNREADABLE}")
    for job, cause in skipped.items():
        log.event("replay.skipped", "Pull #%s was not replayed: %s", job.payload, cause, level=logging.WARNING)
    return replays
