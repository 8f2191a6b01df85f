"""What apps may add to a cluster's life: what it declares, and what to do when it starts and when others come or go."""

from collections.abc import Callable

declarations: list[int] = []  # Stored in the cluster's row, for the other clusters to read.
on_start: list[Callable[[], None]] = []  # Run in a worker, in order, until all have succeeded once.
on_change: list[
    Callable[[int], None]
] = []  # Run in a worker, with this cluster's id, when the set of clusters changes.
regularly: list[Callable[[], None]] = []  # Run in a worker, a few times a minute.
