"""REJECT, QUEUE, ALLOW and REPLACE, decided under the instance's lock when a run falls due.

The `key` of an execution's job is its instance's id. A job that must wait for others of its instance is HELD until
none is ahead of it. A run that was itself held lets the next one go as it ends. Other runs are spared that query, and a
timer notices their ends.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from functools import cache

from django.db.models import Exists, F, Min, OuterRef, Q, Subquery
from django.db.models.functions import Left
from django.db.models.lookups import IsNull

from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import InByIndex, JobQuerySet, Timer, bulk, clock, lanes, queue
from scheduled_actions.jobs import LANE, execution_id
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.running import backfills, discarding, health, instance_code
from scheduled_actions.running.payload import DIGEST_KEY, PREFIX_LENGTH, ExecutionPayload

State = Job.State
TRY_AGAIN = timedelta(seconds=0.05)  # For a run that could not be decided on, because someone else held a lock.
# A job that waits for its first try has not been decided on. One that waits for a retry has.
ADMITTED = ~Q(plain_state=State.WAITING) | Q(tries__gt=0)
BACKFILLED = Q(batch__isnull=False, payload__endswith='"in_turn":true}')  # A later run does not replace these.


class ConcurrencyPolicy:
    """Decides on the runs of some locked instances. Give it all of them, then ask in the order they fell due."""

    def __init__(self, instances: dict[int, ActionInstance], runs: Sequence[ExecutionPayload]) -> None:
        self.instances = instances
        guarded = [pk for pk, instance in instances.items() if instance.concurrency != Concurrency.ALLOW]
        self._occupied = set(self._admitted().filter(key__in=guarded).values_list("key", flat=True).distinct())
        rejecting = {pk for pk in self._occupied if instances[pk].concurrency == Concurrency.REJECT}
        self._runs = Counter(run.instance for run in runs)
        self._live_parameters = self._find_equal([run for run in runs if run.instance in rejecting])

    def decide(self, payload: ExecutionPayload) -> State | None:
        """Return the job's state, which is WAITING if that cannot be decided yet, or None to skip the run."""
        if (instance := self.instances.get(payload.instance or 0)) is None:
            return State.WAITING
        state = self._decide(instance, payload)
        if state not in (None, State.WAITING):
            self._occupied.add(instance.pk)
            if instance.concurrency == Concurrency.REJECT and self._runs[instance.pk] > 1:
                self._live_parameters.add((instance.pk, payload.prefix()))
        return state

    def replaces(self, payload: ExecutionPayload) -> bool:
        """Say whether a later run of the same instance would cancel this one."""
        instance = self.instances.get(payload.instance or 0)
        return instance is not None and instance.concurrency == Concurrency.REPLACE and not payload.in_turn

    def count_skips(self, executions: Collection[int]) -> None:
        """Record these skipped runs on their instances. Only a trigger's count: a caller is told of its own."""
        triggered = Execution.objects.filter(pk__in=executions, triggered=True).values_list("instance", flat=True)
        for pk, skipped in Counter(triggered).items():
            health.count_skips(self.instances[pk], skipped)

    def _decide(self, instance: ActionInstance, payload: ExecutionPayload) -> State | None:
        if payload.in_turn:
            return State.HELD
        if instance.concurrency == Concurrency.ALLOW or instance.pk not in self._occupied:
            return State.READY
        if instance.concurrency == Concurrency.QUEUE:
            return State.HELD
        if instance.concurrency != Concurrency.REPLACE:
            return None if (instance.pk, payload.prefix()) in self._live_parameters else State.HELD
        # Cancelling locks the older runs' jobs. If someone else holds one, decide later: the dispatcher must not wait.
        admitted = self._admitted().filter(key=instance.pk)
        older = admitted.exclude(BACKFILLED)
        if len(older.locked(skip=True).values_list("pk")) < older.count():
            return State.WAITING
        queue.cancel(older)
        return State.HELD if admitted.exists() else State.READY

    def _find_equal(self, runs: Sequence[ExecutionPayload]) -> set[tuple[int, str]]:
        """Return the instance and the payload's prefix of at least those admitted jobs that equal one of these runs."""
        if not runs:
            return set()
        jobs = (
            self._admitted().filter(key__in={run.instance for run in runs}).alias(prefix=Left("payload", PREFIX_LENGTH))
        )
        # A job that an older version queued has no digest.
        found = jobs.filter(Q(prefix__in={run.prefix() for run in runs}) | ~Q(payload__startswith=DIGEST_KEY))
        return {(key, ExecutionPayload.read(stored).prefix()) for key, stored in found.values_list("key", "payload")}

    @staticmethod
    @cache
    def _admitted() -> JobQuerySet:
        """It is kept because building it takes longer than running it. Callers narrow it, which makes a copy."""
        return Job.objects.by_key().filter(ADMITTED)


def admit(jobs: list[Job]) -> list[Job]:
    """Decide on locked jobs that have fallen due, and return those that may run. A retry was admitted earlier."""
    fresh = [job for job in jobs if not job.tries and job.key is not None]
    instances = {job.key for job in fresh if job.key}
    locked = ActionInstance.objects.lock_available(instances)
    existing = set(ActionInstance.objects.filter(pk__in=instances).values_list("pk", flat=True))
    payloads = dict(queue.rows(fresh).values_list("pk", "payload"))
    runs = {pk: ExecutionPayload.read(stored) for pk, stored in payloads.items()}
    policy = ConcurrencyPolicy(locked, list(runs.values()))
    decided: dict[State | None, list[Job]] = {state: [] for state in (*State, None)}
    latest, cancelled = {job.key: job for job in fresh if not runs[job.pk].in_turn}, []
    for job in fresh:
        job.payload, payload = payloads[job.pk], runs[job.pk]
        if instance := locked.get(job.key or 0):
            # The job may have been queued while an edit of the instance was uncommitted, and so have missed it.
            instance_code.update_jobs(instance, [job])
        if job.key not in existing or (job is not latest.get(job.key) and policy.replaces(payload)):
            cancelled.append(job)
        else:
            decided[policy.decide(payload)].append(job)
    queue.discard(cancelled, lanes.CANCELLED)
    queue.discard(decided[None], discarding.REJECTED)
    queue.rows(decided[State.HELD]).update(state=State.HELD, wake_at=None)
    queue.rows(decided[State.WAITING]).update(wake_at=_soon())
    if decided[None]:
        policy.count_skips([execution_id(job.ref) for job in decided[None]])
    return [job for job in jobs if job.pk not in payloads] + decided[State.READY]


def held_jobs_timer() -> Timer:
    return Timer(_whose_turn_it_is(Job.objects.all()).only("key"), "due_at", _release_due)


def release_next(instances: Collection[int]) -> None:
    """Make ready the held job of each of these locked instances whose turn has come."""
    jobs = list(_whose_turn_it_is(Job.objects.filter(key__in=instances)).locked(skip=True))
    marked = {job.pk: ExecutionPayload.read(job.payload)._replace(was_held=True).dumps() for job in jobs}
    bulk.update(Job, [{"id": pk, "payload": payload} for pk, payload in marked.items()])
    queue.make_ready(jobs)
    backfills.hold_more(jobs)


def _release_due(jobs: list[Job]) -> None:
    # Without the instance's lock, two dispatchers could each let a different run of it go.
    ids = {job.key for job in jobs if job.key}
    locked = ActionInstance.objects.lock_available(ids)
    busy = set(ActionInstance.objects.filter(pk__in=ids - locked.keys()).values_list("pk", flat=True))
    queue.rows(job for job in jobs if job.key in busy).update(due_at=_soon())
    release_next(ids - busy)


def _whose_turn_it_is(jobs: JobQuerySet) -> JobQuerySet:
    """Return each instance's oldest held job among these, if nothing is ahead of it."""
    oldest = jobs.filter(state=State.HELD, lane=LANE).values("key").annotate(first=Min("pk")).values("first")
    going = Job.objects.by_key().filter(ADMITTED, ~Q(plain_state=State.HELD), key=OuterRef("key"))
    # A delayed run may be older than the one that is going. Only under ALLOW need it not wait for that one.
    allowing = ActionInstance.objects.filter(pk=OuterRef("key"), concurrency=Concurrency.ALLOW)
    free = _none_of(going) | (Exists(allowing) & _none_of(going.filter(pk__lt=OuterRef("pk"))))
    return Job.objects.by_key().filter(free, InByIndex(F("pk"), oldest), plain_state=State.HELD)


def _none_of(jobs: JobQuerySet) -> IsNull:
    """For a NOT EXISTS, MariaDB may read every job in the table."""
    return IsNull(Subquery(jobs.values("pk")[:1]), True)


def _soon() -> datetime:
    return clock.now() if clock.stand_in else clock.now() + TRY_AGAIN  # `drain`'s clock stands still.
