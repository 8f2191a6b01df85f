"""A schedule's tick: queues its requests, without ever piling them up."""

from collections import defaultdict
from collections.abc import Sequence

from django.db.models import Q

from pulling import freshness
from pulling.accounts import NEEDS_ACCOUNTS
from pulling.models import ScheduledPull
from pulling.models.schedule_ref import PAGE, REPEAT, ScheduleRef, chain_of, follow_ups_of
from pulling.queueing import JobTemplate, add_jobs, job_values
from pulling.queues import ACCOUNT_LANE, LANE, LANES
from scheduled_actions.engine import (
    Job,
    bulk,
    clock,
    code_paths,
    members,
    queue,
)

TICK_LANE = "ticks"
DUE = (Job.State.READY, Job.State.HELD)
WAITING = (Job.State.WAITING, *DUE)


def tick(rows: Sequence[ScheduledPull]) -> int:
    """Tick these locked schedules, and return for how many that queued or hastened anything.

    It runs no user code: requests that a feed supplies are left to the tick lane.
    """
    count = enqueue_requests([(row, row.templates) for row in rows if row.templates is not None])
    if supplied := [row for row in rows if row.templates is None]:
        # While the last tick's requests have not had their turn, new ones could only pile up behind them. Requests
        # for several origins are not held up by one: the tick lane leaves out those of an origin that is behind.
        earlier = Job.objects.filter(ref__in=[row.ref for row in supplied if row.next_at])
        waits_for_provider = Q(plain_state__in=DUE) & ~Q(queue__regex="^https?://")
        is_behind = ~Q(lane__in=(LANE, ACCOUNT_LANE)) | waits_for_provider
        behind = set(earlier.by_key().filter(is_behind).values_list("ref", flat=True))
        jobs = [
            {
                "code": code_paths.needing(row.feed, row.account and NEEDS_ACCOUNTS),
                "ref": row.ref,
                "context": row.context,
            }
            for row in supplied
            if row.ref not in behind
        ]
        count += len(queue.enqueue(TICK_LANE, jobs))
    freshness.watch({row.feed for row in rows})
    return count


def enqueue_requests(ticking: list[tuple[ScheduledPull, list[JobTemplate]]]) -> int:
    """Queue each request, unless the last tick's still waits. If that waits to be retried, this tick is its retry.

    Return the number of schedules for which it did either.
    """
    earlier = Job.objects.by_key().filter(ref__in=[row.ref for row, _ in ticking], plain_state__in=WAITING)
    waiting = {
        (ref, payload): (pk, state) for ref, payload, pk, state in earlier.values_list("ref", "payload", "pk", "state")
    }
    # A pull goes from waiting to running to having a follow-up. Looking in that order cannot miss it.
    chains = _unfinished_chains([row.ref for row, _ in ticking if row.has_chains])
    now, count, jobs, retries = clock.time(), 0, [], []
    for row, templates in ticking:
        batch = _without_chains(templates, chains[row.ref]) if row.ref in chains else templates
        own: bulk.Values = {"code": row.feed, "ref": row.ref, "context": row.context}
        own |= {} if row.priority is None else {"priority": row.priority}
        found = [(job_values(template, now) | own, waiting.get((row.ref, template["payload"]))) for template in batch]
        jobs += [job for job, twin in found if not twin]
        retries += [twin[0] for _, twin in found if twin and twin[1] == Job.State.WAITING]
        count += any(not twin or twin[1] == Job.State.WAITING for _, twin in found)
    add_jobs(jobs)
    if retries:
        queue.bring_forward(Job.objects.filter(pk__in=retries))
    return count


def _unfinished_chains(refs: list[str]) -> dict[str, set[str]]:
    """Return the chains of these schedules that a tick must leave alone, having hastened their retries.

    A chain that was slowed for going round in a loop would never finish. It is ended, so that the tick begins it anew.
    """
    chains: dict[str, set[str]] = defaultdict(set)
    if not refs:
        return chains
    first_pages = Job.objects.by_key().filter(ref__in=refs, plain_state=Job.State.RUNNING, lane__in=LANES)
    for ref, payload in first_pages.values_list("ref", "payload"):
        chains[ref].add(chain_of(payload))
    retrying, looping = [], []
    for stored, state in Job.objects.filter(follow_ups_of(refs)).values_list("ref", "state").distinct():
        ref = ScheduleRef(*stored.split("/"))
        if ref.role == REPEAT and state == Job.State.WAITING:
            looping.append(stored)
        else:
            chains[ref.schedule].add(ref.chain)
            retrying += [stored] if ref.role == PAGE and state == Job.State.WAITING else []
    if retrying:
        queue.bring_forward(Job.objects.filter(ref__in=retrying))
    if looping:
        waiting = Job.objects.by_key().filter(ref__in=looping, plain_state=Job.State.WAITING)
        bulk.delete(queue.rows(ended := list(waiting.locked(skip=True).only("batch"))))
        members.count_ends(ended, members.CANCELLED)
    return chains


def _without_chains(batch: list[JobTemplate], chains: set[str]) -> list[JobTemplate]:
    """Leave out the requests that began these chains.

    If a feed's requests differ from tick to tick, any of them may lead to the same pages, so all are left out.
    """
    named = [(chain_of(template["payload"]), template) for template in batch]
    if not chains <= {chain for chain, _ in named}:
        return []
    return [template for chain, template in named if chain not in chains]
