"""Takes ready jobs for a worker: by priority, then by arrival."""

import random
from collections.abc import Sequence

from scheduled_actions.engine.db import backend, claims
from scheduled_actions.engine.db.claims import Claimant, ClaimedJob, in_order, read_locked
from scheduled_actions.engine.models import Job

__all__ = ["Claimant", "claim", "in_order", "new_token", "queues_with_work", "read_locked", "take"]

_entropy = random.SystemRandom()  # User code may seed `random`, and forked workers would then share its numbers.


def new_token() -> int:
    return _entropy.getrandbits(62) + 1


def queues_with_work(lane: str) -> dict[str, tuple[int, int]]:
    """Return the lane's queues that have ready jobs, each with the priority and id of its best one."""
    return {queue: (priority, pk) for queue, priority, pk in backend().queue_heads(lane)}


def claim(who: Claimant, limit: int, queues: Sequence[str] | None = None) -> list[ClaimedJob]:
    """Claim the best jobs over the lane's queues, or over those named."""
    return backend().claim(Job.objects, who, limit, queues)


def take(jobs: list[ClaimedJob], who: Claimant) -> list[ClaimedJob]:
    """Claim and return jobs that `read_locked` gave in this transaction."""
    return claims.take(Job.objects, jobs, who)
