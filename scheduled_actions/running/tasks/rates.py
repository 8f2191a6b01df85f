"""Keeps the starts of a task within its `rate`, over all clusters.

A worker books each start in the task's row just before it. Jobs that the rate has no room for are HELD in a queue of
that row's, where they are in nobody's way. Each booking lets the next of them go, or sets the row's timer for that.
"""

from collections.abc import Sequence

from scheduled_actions.conf import conf
from scheduled_actions.engine import ClaimedJob, JobQuerySet, Timer, bulk, clock, limits, queue, waking
from scheduled_actions.jobs import RATE_QUEUE, TASK_LANE
from scheduled_actions.models import Job, TaskRate
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.tasks.definition import AnyTask

AHEAD = 0.03  # The seconds before its start at which a job is let go. Its worker sleeps for what is left of them.
LOOK_AGAIN = 1.0  # For when the jobs that were let go book nothing, as when they are cancelled.
LET_GO_AT_ONCE = 2  # More than one, so that a high rate comes to be served by several workers.
LET_GO_IF_UNUSED = 500  # When room goes unbooked, a deploy may have removed the rate. If not, they are held again.


class Rate:
    """One task's rate. Its row must stay locked while this is used."""

    def __init__(self, row: TaskRate) -> None:
        self.row = row
        self.limiter = limits.Limiter(limits.parse(row.rate), conf().RATE_MARGIN, instant=bool(clock.stand_in))
        self.bookings = limits.Bookings(row.next_slot, row.buckets)
        self.queue = f"{RATE_QUEUE}{row.pk}"

    @classmethod
    def lock(cls, task: AnyTask) -> "Rate":
        row, _ = TaskRate.objects.locked().get_or_create(task=task.path)
        row.rate = [limit.text for limit in task.limits]
        return cls(row)

    def book(self, job: ClaimedJob, lead: float) -> limits.Slot | None:
        """Book a start at least `lead` seconds from now; or return None if there is no room, or others are first."""
        now = clock.time()
        first = self._held().values_list("priority", "pk").first()
        if self._free_at(now) > now + AHEAD or (first and first < (job.priority, job.id)):
            return None
        return (self.limiter.book(self.bookings, now + lead, 1) or [(now, now)])[0]

    def hold(self, jobs: Sequence[Job]) -> None:
        """Take the claims off locked jobs, and keep them until there is room."""
        queue.rows(jobs).update(state=Job.State.HELD, queue=self.queue, **queue.UNCLAIMED)

    def save(self) -> None:
        """Let the first held jobs go if there is room, and store the bookings with the time to look again."""
        row, now = self.row, clock.time()
        free_at = self._free_at(now)
        if not self._held().exists():
            row.wake_at = None
        elif free_at > now + AHEAD:
            row.wake_at = clock.at(free_at if clock.stand_in else free_at - AHEAD)
            waking.wake(waking.DISPATCHER)
        else:
            count = int(min(self.limiter.free_slots(self.bookings, now, AHEAD), LET_GO_AT_ONCE))
            is_unused = max(self._free_at(now - LOOK_AGAIN), self.bookings.next_slot) <= now - LOOK_AGAIN
            self._let_go(LET_GO_IF_UNUSED if is_unused else count)
            row.wake_at = clock.at(now + LOOK_AGAIN)
        row.next_slot, row.buckets = self.bookings.next_slot, self.bookings.buckets
        row.save()

    def _let_go(self, count: int) -> None:
        first = self._held().locked(skip=True).values_list("pk", "payload")[: max(count, 1)]
        ready = {"state": int(Job.State.READY), "due_at": clock.now()}
        bulk.update(Job, [{"id": pk, "queue": ExecutionPayload.read(payload).queue} | ready for pk, payload in first])
        waking.wake(TASK_LANE)

    def _free_at(self, now: float) -> float:
        """Return the first moment at which there is room. Under a quota that is never less than `AHEAD` away."""
        quotas = [
            self.limiter.frees_at(self.bookings, quota, now, 1) for quota in self.limiter.spent(self.bookings, now)
        ]
        paced = self.bookings.next_slot if self.limiter.spacing else now
        return max([paced, *(moment + 2 * AHEAD for moment in quotas)])

    def _held(self) -> JobQuerySet:
        return Job.objects.filter(state=Job.State.HELD, lane=TASK_LANE, queue=self.queue).order_by("priority", "pk")


def timer() -> Timer:
    return Timer(TaskRate.objects.all(), "wake_at", _look_again, feeds=TASK_LANE)


def _look_again(rows: list[TaskRate]) -> None:
    for row in rows:
        Rate(row).save()
