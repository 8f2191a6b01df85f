"""What a store does."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from scheduled_actions.engine import Claimant, ClaimedJob, bulk


class Completion(NamedTuple):
    """A try that has completed, with nothing to save but its result."""

    job: ClaimedJob
    result: Any
    follow: bool  # Claim only the next job of this one's queue and priority, and not the best of all.


class Claim(NamedTuple):
    job: ClaimedJob | None
    started: bool = False  # The job's execution has been marked as running.
    completed: bool = False  # The completion that was given has been recorded. If not, the caller must record it.


class NewTasks(NamedTuple):
    """Runs of one task, which differ only in their arguments."""

    execution: bulk.Values  # What their executions have in common,
    job: bulk.Values  # and their jobs.
    parameters: Sequence[dict[str, Any]]
    payloads: Sequence[str]
    wakes: str  # The lane to wake for them.


class Store(Protocol):
    completes_with_claim: bool  # Whether it is worth giving `claim` a completion.

    def claim(
        self, queues: Sequence[str] | None, known_code: str, completion: Completion | None, who: Claimant
    ) -> Claim:
        """Claim one job. In the same commit it may record a completion, and start the job if it has `known_code`."""

    def insert_tasks(self, new: NewTasks) -> list[int]:
        """Insert executions with their jobs, all or none, and return the executions' ids."""

    def claim_tasks(
        self, queues: Sequence[str] | None, limit: int, to_start: Sequence[str], who: Claimant
    ) -> list[ClaimedJob]:
        """Claim the best jobs, in order. In the same commit start those with no crashes whose code is in `to_start`."""

    def complete_tasks(self, jobs: Sequence[ClaimedJob], ends: Sequence[bulk.Values]) -> set[int]:
        """Perhaps complete those of one claim's tasks from whose ends nothing more follows. Return their jobs' ids.

        Each end has the `id`, `result`, `started_at` and `ended_at` of an execution. The caller records the others.
        """

    def first_held(self, queues: Sequence[str]) -> dict[str, int]:
        """Return the id of the oldest held task in each of these queues that has one."""
