"""A lane says how to run one kind of job. Apps register theirs; the engine knows nothing else about them."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from logging_json.context import job_context
from scheduled_actions.engine.errors import ClaimLost, CodeMissing, Verdict, WorkerLost

if TYPE_CHECKING:
    from scheduled_actions.engine.models import Job
    from scheduled_actions.engine.queue import Claimed
    from scheduled_actions.engine.shift import Shift

CANCELLED, EXPIRED, FAILED = "cancelled", "expired", "failed"
MOST_CRASHES = 5
HOPELESS = 10  # Even recording its failure kills workers, so the dispatcher discards it as FAILED.
HOPELESS_ERROR = f"Its worker died {HOPELESS} times while it held this job."
LOOKAHEAD = 0.1  # The seconds of work that a claim may take, so that urgent work can overtake.

registry: dict[str, "Lane"] = {}


class Lane:
    """`admit`, `discarded` and `rescued` run in the dispatcher, inside its transaction: they run no user code."""

    name = ""
    reserved = 0  # Workers that other lanes' long work may never take.
    borrows = False  # Its work is brief, so one shift of it may use another lane's idle reserve.
    steady = False  # Its shifts are slow to wind down, so the last one is never asked to give way.
    patience = 0.0  # The seconds that all its shifts must have been busy before it gets another.

    def most_shifts(self) -> int:
        return 1 if self.borrows else 10_000

    def queues(self) -> Sequence[str] | None:
        """Return the queues that this cluster serves, or None for all."""
        return None

    def serve(self, shift: "Shift") -> None:
        """Run jobs until the shift is no longer active, or `shift.rest()` returns False."""
        raise NotImplementedError

    def admit(self, jobs: list["Job"]) -> list["Job"]:
        """Return those of these newly due, locked jobs that may now be claimed, and deal with the rest."""
        return jobs

    def discarded(self, jobs: list["Job"], reason: str) -> None:
        """Record that these jobs were cancelled, expired or given up on. Their rows are already deleted."""

    def never_begun(self, jobs: list["Job"]) -> None:
        """Undo what a claim recorded beside these locked jobs: its answer never reached the worker."""

    def rescued(self, jobs: list["Job"]) -> list["Job"]:
        """Return those of a dead worker's locked jobs that should go back to the queue, and deal with the rest."""
        return jobs


class SerialLane(Lane):
    """A lane whose jobs run one at a time on the worker's main thread, where a signal can stop them."""

    batch = 1

    def resolve(self, job: "Claimed") -> Any:
        """Return the code that `job.code` names, or raise `CodeMissing`."""
        raise NotImplementedError

    def run(self, shift: "Shift", job: "Claimed", code: Any) -> None:
        """Run a job, then finish or requeue it. `cut_short(job)` says whether it should be tried at all."""
        raise NotImplementedError

    def serve(self, shift: "Shift") -> None:
        while shift.active:
            if jobs := shift.claim(self.batch):
                self._run_batch(shift, jobs)
            elif not shift.rest():
                return

    def _run_batch(self, shift: "Shift", jobs: list["Claimed"]) -> None:
        deadline = time.monotonic() + LOOKAHEAD
        for index, job in enumerate(jobs):
            if index and (time.monotonic() > deadline or not shift.active):
                shift.release(jobs[index:])
                return
            self.take(shift, job)

    def take(self, shift: "Shift", job: "Claimed") -> None:
        with job_context(job.context):
            try:
                self.run(shift, job, self.resolve(job))
            except CodeMissing as error:
                shift.lacks([job], error)
            except ClaimLost:
                shift.release([job])  # If it was cancelled and is still ours, this ends it.


def cut_short(job: "Claimed") -> Exception | None:
    """Return the error to record instead of running a job that hung or that keeps killing its workers."""
    if job.verdict == Verdict.TIMED_OUT:
        return TimeoutError("It ran past its deadline, and its worker was replaced.")
    if job.crashes >= MOST_CRASHES:
        return WorkerLost(f"Its worker died {job.crashes} times while running it.")
    return None


def register(lane: Lane) -> None:
    registry[lane.name] = lane


def named(name: str) -> Lane:
    """Return a lane. One of an app that only newer clusters have gets the engine's defaults."""
    return registry.get(name) or Lane()


def reserved_workers() -> int:
    # Even with no reserving app installed, one worker stays clear for chores.
    return max(1, sum(lane.reserved for lane in registry.values()))
