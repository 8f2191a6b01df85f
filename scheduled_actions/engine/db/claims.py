"""A claim on jobs: who makes it, what it returns, and its steps through the ORM."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

JOB = "scheduled_actions_job"
READY, RUNNING = 1, 2  # Of `Job.State`.

# A `JobQuerySet` or its manager. The models import this package, so it is given them and does not import them.
Jobs = Any


class Claimant(NamedTuple):
    lane: str
    cluster: int
    shift: int
    claim: int


class ClaimedJob(NamedTuple):
    """A job as the worker that claimed it sees it. Times are seconds on the engine's clock."""

    id: int
    claim: int
    queue: str
    code: str
    priority: int
    key: int | None
    ref: str | None
    payload: str
    context: str
    tries: int
    snoozes: int
    renewals: int
    crashes: int
    stop_reason: int
    due_at: float
    outage_at: float | None
    batch: int | None = None


def in_order(jobs: Iterable[ClaimedJob]) -> list[ClaimedJob]:
    """Sort jobs as they are to run: by priority, then by arrival."""
    return sorted(jobs, key=lambda job: (job.priority, job.id))


def ready(jobs: Jobs, who: Claimant, queue: str) -> Jobs:
    return _runnable(jobs, who.lane, who.cluster).filter(queue=queue)


@lru_cache
def _runnable(jobs: Jobs, lane: str, cluster: int) -> Jobs:
    """It is kept because building it takes longer than running it."""
    return jobs.ready().filter(lane=lane).runnable_on(cluster).order_by("priority", "pk")


def read_locked(jobs: Jobs, who: Claimant, limit: int) -> list[ClaimedJob]:
    """Lock the first of these jobs that nobody else has locked, and return them as they will be once taken."""
    rows = jobs.locked(skip=True).values_list("pk", *ClaimedJob._fields[2:])[:limit]
    return [
        ClaimedJob._make([pk, who.claim, *rest, due_at.timestamp(), outage_at and outage_at.timestamp(), batch])
        for pk, *rest, due_at, outage_at, batch in rows
    ]


def take(jobs: Jobs, locked: list[ClaimedJob], who: Claimant) -> list[ClaimedJob]:
    taken = jobs.filter(pk__in=[job.id for job in locked])
    taken.update(state=RUNNING, cluster=who.cluster, shift=who.shift, claim=who.claim)
    return locked
