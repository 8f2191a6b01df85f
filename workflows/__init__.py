"""Durable workflows: classes whose steps wait for events, times and other work."""

from typing import TYPE_CHECKING, Generic, TypeVar, cast

from scheduled_actions.engine.retry import Retry
from workflows.events import Event
from workflows.pause import Pause
from workflows.sending import connect, inform, trigger
from workflows.work import Work

W = TypeVar("W", bound=Work)

if TYPE_CHECKING:
    from django.db.models import Model

    from workflows.models import WorkUnit

    class UnitOf(WorkUnit, Generic[W]):
        """A `WorkUnit` whose class of work is known. It exists for type checkers only."""

        @property
        def work(self) -> W: ...


__all__ = ["Event", "Pause", "Retry", "Work", "connect", "inform", "start", "trigger"]


def start(work: W, *, id: object = None, subject: "Model | None" = None) -> "UnitOf[W]":
    """Store a unit in the caller's transaction; a worker runs its `start` step after the commit.

    If a unit has this `id` already, that one is returned, whatever its status. `subject` is the row that it is about.
    """
    from workflows.running import starting

    return cast("UnitOf[W]", starting.start(work, id, subject))
