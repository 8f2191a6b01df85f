"""All that apps add to the engine. They fill it while Django starts, so every process of a cluster has the same."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from scheduled_actions.engine.execution.lanes import Lane
    from scheduled_actions.engine.jobs.timers import Timer

PruningRule = Callable[[], Iterator[None]]
F = TypeVar("F", bound=Callable[..., None])

lanes: dict[str, "Lane"] = {}
timers: list["Timer"] = []
pruning_rules: list[PruningRule] = []
keepers: list[Callable[[set[str]], set[str]]] = []  # Given the refs of rows to prune, each returns those that it needs.
internal_jobs: dict[str, Callable[..., None]] = {}
declared_schedules: list[int] = []  # A key for each schedule in this code. Other clusters read them from our row.

# Hooks on a cluster's life. Append to them.
before_fork: list[Callable[[], None]] = []  # Run once, to load what every worker would otherwise load for itself.
on_cluster_start: list[Callable[[], None]] = []  # Run in a worker, in order, until all have succeeded once.
on_clusters_changed: list[Callable[[int], None]] = []  # Run in a worker, with its cluster's id, if any comes or goes.
on_maintenance: list[Callable[[], None]] = []  # Run in a worker, a few times a minute.


def add_lanes(*added: "Lane") -> None:
    lanes.update({lane.name: lane for lane in added})


def add_timers(*added: "Timer") -> None:
    timers.extend(added)


def pruning_rule(rule: PruningRule) -> PruningRule:
    """Register a generator that deletes what has expired, and yields after each batch."""
    pruning_rules.append(rule)
    return rule


def internal_job(name: str) -> Callable[[F], F]:
    """Register a function that may be queued as an internal job. Its app must import it while Django starts.

    Queued jobs store the name, so the function may move freely, but a new name needs a migration.
    """

    def register(function: F) -> F:
        if internal_jobs.setdefault(name, function) is not function:
            raise ValueError(f"There is already an internal job named {name}.")
        return function

    return register
