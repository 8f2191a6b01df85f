"""Batches: work that is counted, waited for and cancelled together."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from scheduled_actions.durations import Duration

if TYPE_CHECKING:
    from scheduled_actions.models import Batch


def batch(
    name: str, *, then: "Callable[[Batch], Any] | None" = None, timeout: Duration | None = None
) -> "AbstractContextManager[Batch]":
    """Open a transaction in which pulls, polls, sync runs, tasks and executions join a new batch.

    `then` is called with the batch once every member has ended. At `timeout`, those that remain are cancelled.
    """
    from scheduled_actions.batches import control  # It needs models, and this package is imported before them.

    return control.new_batch(name, then, timeout)
