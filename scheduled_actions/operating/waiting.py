"""Says what a job that has not begun is waiting for."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from scheduled_actions.engine import lanes
from scheduled_actions.jobs import KEY_LANE, LANE, RATE_QUEUE, TASK_LANE
from scheduled_actions.models import Cluster, Job, MissingCode, PausedQueue
from scheduled_actions.operating import words

NAMED_QUEUES = (LANE, TASK_LANE)  # The lanes whose queues a site names.
RESERVED = "the idle ones are reserved for other kinds of work"


class Waits:
    """Reads the clusters and the paused queues once, for any number of jobs."""

    def of(self, job: Job | None) -> str | None:
        """Return words that follow "waits for", or None if it does not wait."""
        if job is None or (job.state == Job.State.RUNNING and not job.cancelled):
            return None
        if job.cancelled:
            return "its worker to stop it, since it has been cancelled"
        if job.wake_at and job.state == Job.State.WAITING:
            return f"{'another try' if job.tries or job.failing_since else 'its time'}, {words.relative(job.wake_at)}"
        if job.lane == KEY_LANE:
            return "a cluster to look at its key"
        if job.state in (Job.State.HELD, Job.State.WAITING):
            return "room under its task's rate" if job.queue.startswith(RATE_QUEUE) else "an earlier run to end"
        return self.of_ready(job.lane, job.queue, job.code)

    def of_ready(self, lane: str, queue: str, code: str) -> str:
        if lane in NAMED_QUEUES and queue in self._paused:
            return f"the queue {queue} to be resumed"
        if not (serving := [cluster for cluster in self._live if not cluster.stopping]):
            return f"a cluster: {'all are stopping' if self._live else 'none is alive'}"
        if code in self._missing:
            return "a cluster that has its code"
        if lane in NAMED_QUEUES and not (serving := clusters_for(serving, queue)):
            return f"a cluster that serves the queue {queue}"
        return f"a worker: {RESERVED}" if only_reserved_are_idle(serving, lane) else "a worker"

    @cached_property
    def _live(self) -> list[Cluster]:
        return [cluster for cluster in Cluster.objects.defer("declared") if cluster.alive]

    @cached_property
    def _paused(self) -> set[str]:
        return set(PausedQueue.objects.values_list("name", flat=True))

    @cached_property
    def _missing(self) -> list[str]:
        return MissingCode.everywhere()


def awaited_by(ref: str) -> str | None:
    """Say what the job of one row waits for."""
    return Waits().of(Job.objects.filter(ref=ref).defer("payload", "context").first())


def clusters_for(clusters: Sequence[Cluster], queue: str) -> list[Cluster]:
    """Return those of these clusters that serve a named queue."""
    return [cluster for cluster in clusters if cluster.queues is None or queue in cluster.queues]


def is_busy(worker: dict[str, Any]) -> bool:
    """Say whether one of a cluster's `workers` has work in hand."""
    return bool(worker["lane"]) and not worker["resting"]


def only_reserved_are_idle(clusters: Sequence[Cluster], name: str) -> bool:
    """Say whether some workers are idle, and this lane may use none of them."""
    lane, any_idle = lanes.named(name), False
    for cluster in clusters:
        busy = Counter(each["lane"] for each in cluster.workers if is_busy(each))
        if busy.total() < len(cluster.workers):
            any_idle = True
            unreserved = lanes.unreserved_left(len(cluster.workers), busy)
            if busy[name] >= lane.most_shifts() or lane.may_have_another(busy[name], unreserved):
                return False
    return any_idle
