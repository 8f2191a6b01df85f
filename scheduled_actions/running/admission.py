"""REJECT, ALLOW and REPLACE, decided under the instance's lock when a run falls due.

An instance's jobs share a key. A held job is let go when no other of its key is ahead of it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from django.db.models import Exists, OuterRef, Q

from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.models import JobQuerySet
from scheduled_actions.engine.timers import Timer
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.models.execution import execution_id
from scheduled_actions.running import health
from scheduled_actions.running.order import LANE, Order, reissue

State = Job.State
REJECTED = "rejected"
TRY_AGAIN = timedelta(seconds=0.05)
UNRUN = {
    REJECTED: (Execution.Status.SKIPPED, "Another run of this instance was queued or running."),
    lanes.EXPIRED: (Execution.Status.SKIPPED, "No worker was free within the trigger's grace."),
    lanes.FAILED: (Execution.Status.LOST, lanes.HOPELESS_ERROR),
    lanes.CANCELLED: (Execution.Status.CANCELLED, ""),
}
ADMITTED = ~Q(plain_state=State.WAITING) | Q(tries__gt=0)


def lock(ids: Iterable[int]) -> dict[int, ActionInstance]:
    """Lock the instances that nobody else has locked. The runs of the others must wait."""
    return {instance.pk: instance for instance in ActionInstance.objects.filter(pk__in=ids).locked(skip=True)}


class Door:
    """Decides on the runs of some locked instances, in the order in which they fell due."""

    def __init__(self, instances: dict[int, ActionInstance]) -> None:
        self.instances = instances
        guarded = [pk for pk, instance in instances.items() if instance.concurrency != Concurrency.ALLOW]
        self._occupied = set(self._admitted().filter(key__in=guarded).values_list("key", flat=True))
        self._skipped: Counter[int] = Counter()

    def decide(self, order: Order) -> State | None:
        """Return the job's state, which is WAITING if that cannot be decided yet, or None to skip the run."""
        if (instance := self.instances.get(order.instance or 0)) is None:
            return State.WAITING
        state = self._decide(instance, order)
        if state is None:
            self._skipped[instance.pk] += 1
        elif state != State.WAITING:
            self._occupied.add(instance.pk)
        return state

    def replaces(self, order: Order) -> bool:
        """Say whether a later run of the same instance would cancel this one."""
        instance = self.instances.get(order.instance or 0)
        return instance is not None and instance.concurrency == Concurrency.REPLACE and not order.in_turn

    def close(self) -> None:
        for pk, skipped in self._skipped.items():
            health.count_skips(self.instances[pk], skipped)

    def _decide(self, instance: ActionInstance, order: Order) -> State | None:
        if order.in_turn:
            return State.HELD
        if instance.concurrency == Concurrency.ALLOW or instance.pk not in self._occupied:
            return State.READY
        if instance.concurrency != Concurrency.REPLACE:
            return None
        # A rival that someone else has locked would keep us waiting.
        rivals = self._admitted().filter(key=instance.pk)
        if len(rivals.locked(skip=True).values_list("pk")) < rivals.count():
            return State.WAITING
        queue.cancel(rivals)
        return State.HELD if rivals.exists() else State.READY

    @staticmethod
    def _admitted() -> JobQuerySet:
        return Job.objects.by_key().filter(ADMITTED)


def admit(jobs: list[Job]) -> list[Job]:
    """Pass jobs that waited for their time through the door. A retry has been through it already."""
    fresh = [job for job in jobs if not job.tries and job.key is not None]
    instances = {job.key for job in fresh if job.key}
    door = Door(lock(instances))
    existing = set(ActionInstance.objects.filter(pk__in=instances).values_list("pk", flat=True))
    payloads = dict(queue.rows(fresh).values_list("pk", "payload"))
    decided: dict[State | None, list[Job]] = {state: [] for state in (*State, None)}
    latest = {job.key: job for job in fresh}
    for job in fresh:
        job.payload = payloads[job.pk]
        order = Order.read(job.ref, job.payload)
        if instance := door.instances.get(job.key or 0):
            reissue(instance, [job])  # It may have been made while an edit was uncommitted.
        if job.key not in existing or (job is not latest[job.key] and door.replaces(order)):
            queue.discard([job], lanes.CANCELLED)
        else:
            decided[door.decide(order)].append(job)
    queue.discard(decided[None], REJECTED)
    queue.rows(decided[State.HELD]).update(state=State.HELD, wake_at=None)
    later = clock.now() if clock.stand_in else clock.now() + TRY_AGAIN  # A test's clock stands still.
    queue.rows(decided[State.WAITING]).update(wake_at=later)
    door.close()
    return [job for job in jobs if job.pk not in payloads] + decided[State.READY]


def record_discarded(jobs: list[Job], reason: str) -> None:
    record_unrun([job.ref for job in jobs], reason)
    if reason == lanes.CANCELLED:  # What the skipped runs waited for is over.
        health.forget_skips({job.key for job in jobs if job.key})
    elif reason in (lanes.EXPIRED, lanes.FAILED):
        instances = lock(job.key for job in jobs if job.key)
        for job in jobs:
            if (instance := instances.get(job.key or 0)) and reason == lanes.FAILED:
                health.record(instance, execution_id(job.ref), *UNRUN[reason])
            elif instance:
                health.count_skips(instance, 1)


def record_unrun(refs: Sequence[str | None], reason: str) -> None:
    status, error = UNRUN[reason]
    executions = Execution.objects.filter(pk__in=[execution_id(ref) for ref in refs])
    executions.update(status=status, ended_at=clock.now(), **({"error": error} if error else {}))


def turns() -> Timer:
    being_replaced = Q(plain_state=State.RUNNING, cancelled=True)
    ahead = Job.objects.by_key().filter(ADMITTED, Q(pk__lt=OuterRef("pk")) | being_replaced, key=OuterRef("key"))
    return Timer(Job.objects.filter(~Exists(ahead), state=State.HELD, lane=LANE), "due_at", queue.make_ready)
