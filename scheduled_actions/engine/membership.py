"""What apps may add to a cluster's life: what it declares, and what to do when it starts and when others come or go."""

from collections.abc import Callable

declarations: list[int] = []  # Stored in the cluster's row, for the other clusters to read.
before_forks: list[Callable[[], None]] = []  # Run once, to load what every worker would otherwise load for itself.
on_start: list[Callable[[], None]] = []  # Run in a worker, in order, until all have succeeded once.
on_change: list[Callable[[int], None]] = []  # Run in a worker, with its cluster's id, when a cluster comes or goes.
regularly: list[Callable[[], None]] = []  # Run in a worker, a few times a minute.
