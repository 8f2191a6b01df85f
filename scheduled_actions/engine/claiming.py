"""Takes ready jobs for a worker: by priority, then by arrival."""

import random
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Exists, OuterRef, Q

from scheduled_actions.engine import clock, sql
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.statements import on_postgresql

_entropy = random.SystemRandom()  # User code may seed `random`, and forked workers would then share its numbers.


class Claimant(NamedTuple):
    lane: str
    cluster: int
    shift: int
    claim: int


def new_token() -> int:
    return _entropy.getrandbits(62) + 1


def queues_with_work(lane: str) -> list[str]:
    if on_postgresql():
        return [name for (name,) in sql.queues(lane=lane)]
    if connection.vendor == "sqlite":
        return sql.queues_on_sqlite(lane)
    return list(Job.objects.ready().filter(lane=lane).values_list("queue", flat=True).distinct())


def claim(who: Claimant, limit: int, queues: Sequence[str] | None = None) -> list[Claimed]:
    """Claim the best jobs over the lane's queues, or over those named."""
    if on_postgresql():
        return in_order(map(Claimed._make, sql.claim(limit=limit, queues=queues, **who._asdict())))
    names = [name for name in queues_with_work(who.lane) if queues is None or name in queues]
    if not names:
        return []
    with transaction():
        found = [job for name in names for job in _read(_ready(who.lane, who.cluster, name), who, limit)]
        return _take(in_order(found)[:limit], who)


def claim_with_twins(who: Claimant, queue: str, limit: int) -> list[Claimed]:
    """Claim the best jobs whose key is not running, and every ready job that shares a key with one of them.

    The caller's transaction must hold a lock that keeps other claims off this queue.
    """
    twins = Job.objects.by_key().filter(key=OuterRef("key"), plain_state=Job.State.RUNNING)
    wanted = Q(queue=queue) & ~Q(expires_at__lte=clock.now())
    best = _read(_ready(who.lane, who.cluster, queue).filter(wanted, ~Exists(twins)), who, limit)
    waiting = Job.objects.by_key().filter(wanted, key__in={job.key for job in best}, plain_state=Job.State.READY)
    return _take(in_order({*best, *_read(waiting, who, sql.MOST_TWINS)}), who)


def _ready(lane: str, cluster: int, queue: str) -> Any:
    return Job.objects.ready().filter(lane=lane, queue=queue).runnable_on(cluster).order_by("priority", "pk")


def _read(jobs: Any, who: Claimant, limit: int) -> list[Claimed]:
    rows = jobs.locked(skip=True).values_list("pk", *Claimed._fields[2:])[:limit]
    return [Claimed._make([pk, who.claim, *rest, due_at.timestamp()]) for pk, *rest, due_at in rows]


def _take(jobs: list[Claimed], who: Claimant) -> list[Claimed]:
    taken = Job.objects.filter(pk__in=[job.id for job in jobs])
    taken.update(state=Job.State.RUNNING, cluster=who.cluster, shift=who.shift, claim=who.claim)
    return jobs


def in_order(jobs: Iterable[Claimed]) -> list[Claimed]:
    return sorted(jobs, key=lambda job: (job.priority, job.id))
