"""A lane says how to run one kind of job. Apps register theirs; the engine knows nothing else about them."""

import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from scheduled_actions.engine import registry
from scheduled_actions.engine.errors import ClaimLost, CodeMissing
from scheduled_actions.engine.execution import failures, tracing
from scheduled_actions.engine.execution.scope import in_own_context, job_scope

if TYPE_CHECKING:
    from scheduled_actions.engine.execution.shift import Shift
    from scheduled_actions.engine.jobs.queue import ClaimedJob
    from scheduled_actions.engine.models import Job

CANCELLED = "cancelled"
EXPIRED = "expired"
FAILED = "failed"
# When even recording a job's failure keeps killing workers, the dispatcher discards it as FAILED, with this error.
DISCARD_AT_CRASHES = 10
TOO_MANY_CRASHES: str = f"Its worker died {DISCARD_AT_CRASHES} times while it held this job."
LOOKAHEAD = 0.1  # The seconds of work that a claim may take, so that urgent work can overtake.
POSTPONE_BY = timedelta(seconds=30)  # For a row that this code cannot read. A cluster with other code may get it next.


class Lane:
    """`admit`, `discarded` and `rescued` may run in the dispatcher, inside its transaction: they run no user code."""

    name = ""
    reserved = 0  # Workers that other lanes' long work may never take.
    brief = False  # Its work seldom takes long, so its first shift may use an idle worker that another lane reserves.
    slow_to_stop = False  # Its shifts take long to end, so those on its reserved workers make way for no other lane.
    scale_up_after = 0.0  # The seconds that all its shifts must have been busy before it gets another.

    @property
    def assured_shifts(self) -> int:
        """How many shifts it may have without an unreserved worker."""
        return 1 if self.brief else self.reserved

    def may_have_another(self, shifts: int, unreserved_left: int) -> bool:
        """Say whether the reservations allow it one more shift. A brief lane leaves the last free worker to others."""
        return shifts < self.assured_shifts or unreserved_left > (1 if self.brief else 0)

    def most_shifts(self) -> int:
        return 1 if self.brief else 10_000

    def queues(self) -> Sequence[str] | None:
        """Return the queues that this cluster serves, or None for all."""
        return None

    def paused_queues(self) -> Any:
        """Return a query for the names of the queues that its claims leave out for now, or None."""
        return None

    def serve(self, shift: "Shift") -> None:
        """Run jobs until the shift is no longer active, or `shift.wait_for_work()` returns False."""
        raise NotImplementedError

    def admit(self, jobs: list["Job"]) -> list["Job"]:
        """Return those of these newly due, locked jobs that may now be claimed, and deal with the rest."""
        return jobs

    def discarded(self, jobs: list["Job"], reason: str) -> None:
        """Record that these jobs were cancelled, expired or given up on. Their rows are already deleted."""

    def cancel_first(self, jobs: list["Job"]) -> list["Job"]:
        """Cancel those of a batch's unlocked jobs whose rows must be locked before they are, and return the rest."""
        return jobs

    def accounts_of(self, jobs: list["Job"]) -> dict[int, str | None]:
        """Return, by job id, the accounts that these jobs work for, to show to people."""
        return {}

    def never_begun(self, jobs: list["Job"]) -> None:
        """Undo what a claim recorded beside these locked jobs: its answer never reached the worker."""

    def rescued(self, jobs: list["Job"]) -> list["Job"]:
        """Return those of a dead worker's locked jobs that should go back to the queue, and deal with the rest.

        Their `stop_reason` and `crashes` already take this death into account.
        """
        return jobs


class SerialLane(Lane):
    """A lane whose jobs run one at a time on the worker's main thread, where a signal can stop them."""

    batch = 1
    traced = True  # Whether `take` gives each job a span.

    def resolve(self, job: "ClaimedJob") -> Any:
        """Return the code that `job.code` names, or raise `CodeMissing`."""
        raise NotImplementedError

    def run(self, shift: "Shift", job: "ClaimedJob", code: Any) -> None:
        """Run a job, then finish or requeue it; or raise a shortage, to have it run again shortly.

        See `failures.error_from_last_try` for one that must not run.
        """
        raise NotImplementedError

    def serve(self, shift: "Shift") -> None:
        while shift.active:
            if jobs := shift.claim(self.batch):
                self._run_batch(shift, jobs)
            elif not shift.wait_for_work():
                return

    def _run_batch(self, shift: "Shift", jobs: list["ClaimedJob"]) -> None:
        deadline = time.monotonic() + LOOKAHEAD
        for index, job in enumerate(jobs):
            if index and (time.monotonic() > deadline or not shift.active):
                shift.release(jobs[index:])
                return
            if failures.needs_the_cluster_alone(job):
                shift.release(jobs[index + 1 :])
                if shift.isolate([job]):
                    self.take(shift, job)
                    shift.end_isolation()
                return
            self.take(shift, job)

    def take(self, shift: "Shift", job: "ClaimedJob") -> None:
        span = tracing.start(job, self.name) if self.traced else None
        with job_scope(job, span):
            try:
                in_own_context(self.run, shift, job, self.resolve(job))
            except CodeMissing as error:
                shift.leave_to_other_clusters([job], error)
            except ClaimLost:
                shift.release([job])  # If it was cancelled and is still ours, this ends it.
            except Exception as error:
                tracing.note_error(error)
                if not failures.is_shortage(error):
                    raise
                shift.postpone(job, error)
            finally:
                if span:
                    span.end()


def named(name: str) -> Lane:
    """Return a lane. One of an app that only newer clusters have gets the engine's defaults."""
    return registry.lanes.get(name) or Lane()


def unreserved_left(workers: int, shifts: Mapping[str, int]) -> int:
    """Return how many workers of a cluster any lane could still have, given the number of each lane's shifts."""
    beyond = (count - named(name).assured_shifts for name, count in shifts.items())
    return workers - reserved_workers() - sum(max(count, 0) for count in beyond)


def reserved_workers() -> int:
    # Even with no reserving app installed, one worker stays clear for internal jobs.
    return max(1, sum(lane.reserved for lane in registry.lanes.values()))
