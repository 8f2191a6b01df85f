"""Keeps a provider's accounts in line, at a cost that follows the accounts that may send and not those that wait.

An account's pulls are *held*, so no worker looks at them. In their place the account has a *turn*: a job that says
"look at this account". A worker takes turns by priority and then by age, claims a few pulls for each, and sends the
turn to the back of the line. The turn of an account that may not send waits for its time like any other job, and a
disabled account has none.

Whatever gives an account something to send adds a turn in the same transaction. That is a plain insert, so it waits
for no lock. An account may thus have several turns, and the worker that takes one deletes the others.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from pulling.queues import ACCOUNT_LANE, LANE, account_in, provider_in, turn_queue_of
from scheduled_actions.engine import ClaimedJob, Job, PrimaryQuerySet, Timer, bulk, queue, storable

CODE = "account-turn"
AT_ONCE = -storable.LARGEST_INTEGER  # The priority of a turn for pulls whose own priority is not known.


def key_of(name: str) -> int:
    """Return the `Job.key` of the turns for the queue of this name."""
    return storable.digest(f"{CODE}\0{name}".encode())


def row_for(name: str, priority: int) -> bulk.Values:
    values = {"queue": turn_queue_of(provider_in(name)), "key": key_of(name), "priority": priority}
    return values | {"code": CODE, "payload": account_in(name) or "", "context": ""}


def best_priorities(pulls: Iterable[tuple[str, int]]) -> dict[str, int]:
    """Take the queue and priority of each pull, and return each queue's most urgent, in order of first appearance."""
    best: dict[str, int] = {}
    for name, priority in pulls:
        best[name] = min(priority, best.get(name, priority))
    return best


def add(priorities: Mapping[str, int]) -> None:
    """Give a turn to each of these queues."""
    queue.enqueue(LANE, [row_for(name, priority) for name, priority in priorities.items()])


def hold(jobs: list[Job]) -> None:
    """Hold these locked pulls of accounts, and give their accounts turns."""
    queue.rows(jobs).update(state=Job.State.HELD, wake_at=None)
    add(best_priorities((job.queue, job.priority) for job in jobs))


def hold_handed_back(jobs: Iterable[ClaimedJob]) -> None:
    """Do the timer's work at once if any of these is an account's, so that later pulls do not pass it meanwhile."""
    if any(account_in(job.queue) for job in jobs):
        timer.fire()


class _ReadyPulls(Timer):
    can_be_overdue = False  # A pull that has only just been handed back keeps the time at which it first fell due.

    def upcoming(self) -> PrimaryQuerySet[Any]:
        """All are due, so any order will do. This one keeps the planner on the index, past the pulls that are held."""
        return self.rows.order_by("queue", "priority", "pk")

    def due_by(self, moment: Any) -> PrimaryQuerySet[Any]:
        return self.upcoming()


# The engine makes a job ready when it is handed back or rescued. An account's pull is then held again by this timer.
timer = _ReadyPulls(Job.objects.ready().filter(lane=ACCOUNT_LANE).defer("payload", "context"), "due_at", hold, 1000)
