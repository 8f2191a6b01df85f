"""Makes new work a member of the batches that its caller is in. It waits for no lock."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from functools import partial
from typing import NamedTuple, TypeVar

from django.db import connection
from django.db.models import Max
from django.db.transaction import atomic, on_commit

from scheduled_actions.engine import Job, JobQuerySet, clock, db, members
from scheduled_actions.models import Batch

T = TypeVar("T")
UNTIL_CANCELLED = timedelta(days=365)
OTHERS = 500  # So many jobs of other members may be newer than the ones that a call has just added.


class Asker(NamedTuple):
    """On whose behalf the running code asks for work."""

    keys: frozenset[int | None] = frozenset([None])  # Of the jobs whose code this is.
    blocks: members.Caller = members.OUTSIDER  # The batches that this code has opened, and is still inside.


_asker: ContextVar[Asker | None] = ContextVar("paceline_batch", default=None)


def is_in_a_batch() -> bool:
    return _asker.get() is not None


def act_for(*keys: int | None) -> None:
    """Have what is asked for join the batches of the jobs with these keys. Call it within `in_own_context`."""
    _asker.set(Asker(frozenset(keys)) if any(keys) else None)


@contextmanager
def acting_as(asker: Asker | None) -> Iterator[None]:
    token = _asker.set(asker)
    try:
        yield
    finally:
        _asker.reset(token)


def inside(batch: int) -> Asker:
    """Return the present asker, as it is within one more block."""
    asker = _asker.get() or Asker()
    return asker._replace(blocks=asker.blocks | {batch})


def join(insert: Callable[[int | None], T], count: int = 1) -> T:
    """Call a function that inserts so many jobs, with the value for their `batch`."""
    if (asker := _asker.get()) is None or not count:
        return insert(None)
    commits_later = connection.in_atomic_block
    with atomic(savepoint=False):
        wanting, stopped = sort_callers(members.callers_of(asker.keys))
        callers = {caller | asker.blocks for caller in wanting or stopped}
        key = members.key_for(callers)
        newest = None if wanting else Job.objects.aggregate(pk=Max("pk"))["pk"] or 0
        if key and commits_later and any(asker.keys):
            on_commit(partial(_look_again, key, count), robust=True)  # Before the hook that wakes workers.
        inserted = insert(key)
        if key:
            members.tallies({pk: {members.PENDING: count} for pk in members.batches_of(callers)}).run()
        if key and newest is not None:
            _keep_from_starting(Job.objects.filter(batch=key, pk__gt=newest), count)
    return inserted


def _look_again(key: int, count: int) -> None:
    """A cancel that came before the commit could not see the new jobs."""
    wanting, _ = sort_callers(members.callers_of([key]))
    if not wanting:
        with db.transaction():
            _keep_from_starting(Job.objects.filter(batch=key), count)


def _keep_from_starting(jobs: JobQuerySet, count: int) -> None:
    """Put off the newest jobs. Cancelling takes locks, so that is left to a worker, which the tally tells of them."""
    newest = jobs.exclude(state=Job.State.RUNNING).order_by("-batch", "-pk").locked(skip=True)
    ids = list(newest.values_list("pk", flat=True)[: count + OTHERS])
    Job.objects.filter(pk__in=ids).update(state=Job.State.WAITING, wake_at=clock.now() + UNTIL_CANCELLED)


def sort_callers(callers: Collection[members.Caller]) -> tuple[set[members.Caller], set[members.Caller]]:
    """Return the callers that still want their work, and those in a batch that is cancelled or has timed out.

    Other batches that have ended are left out of them: code can outlive its job, and ask for more.
    """
    ids = members.batches_of(callers)
    batches = list(Batch.objects.filter(pk__in=ids).only("status", "timed_out")) if ids else []
    stopped = {batch.pk for batch in batches if batch.is_stopped}
    known = stopped | {batch.pk for batch in batches if batch.status == Batch.Status.RUNNING}
    wanting = {each & known for each in callers if not each & stopped}
    return wanting, {each & known for each in callers if each & stopped}
