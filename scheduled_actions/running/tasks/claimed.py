"""The jobs that one claim took: those still to run, and the completed tries that are still to be recorded."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import starmap
from typing import TypeVar

from scheduled_actions.engine import ClaimedJob, Shift, StopReason, bulk, clock, db, lanes, queue
from scheduled_actions.models import Execution, Job
from scheduled_actions.running.lane import undo_starts
from scheduled_actions.running.tasks import keys
from scheduled_actions.running.tasks.attempt import TaskAttempt
from scheduled_actions.store import store

T = TypeVar("T")
Status = Execution.Status
SLOW = 2 * lanes.LOOKAHEAD  # The seconds after a claim at which a task that still runs is left with its own job only.


class Claimed:
    """Two threads use it. They need no lock, since each takes an item out of a deque before it acts on that."""

    def __init__(self, shift: Shift, jobs: Sequence[ClaimedJob]) -> None:
        self.shift = shift
        self.waiting = deque(jobs)
        self.completed: deque[tuple[TaskAttempt, float]] = deque()  # Each with the time of its end.

    def take(self) -> Iterator[ClaimedJob]:
        """Yield the jobs that wait, each of which is then the caller's to deal with."""
        return _taken(self.waiting)

    @contextmanager
    def settling(self) -> Iterator[None]:
        """Settle when the block ends, and also from another thread if that takes long."""
        timer = threading.Timer(SLOW, self._settle_from_thread) if len(self.waiting) > 1 else None
        if timer:
            timer.daemon = True
            timer.start()
        try:
            yield
        finally:
            if timer:
                timer.cancel()
                timer.join()
        self.settle()

    def settle(self, taken: Sequence[ClaimedJob] = ()) -> None:
        """Hand back these jobs and all that wait, and record the tries that have completed. It runs no user code."""
        if unbegun := [*taken, *self.take()]:
            self.shift.retry_until_connected(partial(_hand_back, unbegun))
        if completed := list(_taken(self.completed)):
            statuses = self.shift.retry_until_connected(partial(_record, completed))
            for attempt, _ in completed:
                with attempt.scope():
                    if attempt.job.id in statuses:
                        attempt.status = statuses[attempt.job.id]
                        attempt.report()
                    else:
                        attempt.report_refusal()

    def _settle_from_thread(self) -> None:
        try:
            self.settle()
        except Exception:
            self.shift.retire_worker()  # The dispatcher then rescues the jobs that this thread had taken.
            raise
        finally:
            db.discard_connection()


def lock(jobs: Sequence[ClaimedJob]) -> list[Job]:
    """Lock those of one claim's jobs that it still holds."""
    return list(Job.objects.filter(pk__in=[job.id for job in jobs], claim=jobs[0].claim).order_by("pk").locked())


def _hand_back(jobs: Sequence[ClaimedJob]) -> None:
    with db.transaction():
        undo_starts(ours := lock(jobs))
        queue.put_back(ours)


def _record(completed: Sequence[tuple[TaskAttempt, float]]) -> dict[int, Status]:
    """End the executions of the jobs whose claims hold, and return their statuses by job."""
    quickly = store.complete_tasks([attempt.job for attempt, _ in completed], list(starmap(_end_of, completed)))
    others = [(attempt, ended) for attempt, ended in completed if attempt.job.id not in quickly]
    return dict.fromkeys(quickly, Status.COMPLETED) | (_record_with_what_follows(others) if others else {})


def _record_with_what_follows(completed: Sequence[tuple[TaskAttempt, float]]) -> dict[int, Status]:
    with db.transaction():
        is_cancelled = queue.hold_many([attempt.job for attempt, _ in completed])
        if cancelled := [attempt.job for attempt, _ in completed if is_cancelled.get(attempt.job.id)]:
            stopped = lock(cancelled)
            for job in stopped:
                job.stop_reason = StopReason.CANCELLED
            queue.discard(stopped, lanes.CANCELLED)
        ours = [(attempt, ended) for attempt, ended in completed if is_cancelled.get(attempt.job.id) is False]
        queue.finish([attempt.job for attempt, _ in ours])
        bulk.update(Execution, [_end_of(attempt, ended) for attempt, ended in ours])
        keys.pass_turns(attempt.job.key for attempt, _ in ours)
    return {pk: Status.CANCELLED if flag else Status.COMPLETED for pk, flag in is_cancelled.items()}


def _end_of(attempt: TaskAttempt, ended: float) -> bulk.Values:
    took = 0 if attempt.shift.offline else attempt.seconds or 0  # Under `drain` the clock stands still.
    times = {"started_at": clock.at(ended - took), "ended_at": clock.at(ended)}
    return {"id": attempt.execution, "status": "completed", "result": attempt.result, "error": ""} | times


def _taken(items: deque[T]) -> Iterator[T]:
    while True:
        try:
            item = items.popleft()
        except IndexError:
            return
        yield item
