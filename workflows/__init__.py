"""Durable workflows: classes whose steps wait for events, times and other work."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Generic, TypeVar, cast

from asgiref.sync import sync_to_async

from scheduled_actions.engine import Retry
from workflows.events import Event
from workflows.pause import Pause
from workflows.sending import ainform, atrigger, connect, inform, trigger, trigger_many
from workflows.work import Work

W = TypeVar("W", bound=Work)

if TYPE_CHECKING:
    from django.db.models import Model

    from workflows.models import WorkUnit

    class UnitOf(WorkUnit, Generic[W]):
        """A `WorkUnit` whose class of work is known. It exists for type checkers only."""

        @property
        def work(self) -> W: ...


__all__ = [
    "Event",
    "Pause",
    "Retry",
    "Work",
    "ainform",
    "astart",
    "atrigger",
    "connect",
    "inform",
    "start",
    "start_many",
    "trigger",
    "trigger_many",
]


def start(work: W, *, id: object = None, subject: "Model | None" = None) -> "UnitOf[W]":
    """Store a unit in the caller's transaction; a worker runs its `start` step after the commit.

    If a unit has this `id` already, that one is returned, whatever its status. `subject` is the row that it is about.
    """
    from workflows.running import starting

    return cast("UnitOf[W]", starting.start(work, id, subject))


async def astart(work: W, *, id: object = None, subject: "Model | None" = None) -> "UnitOf[W]":
    return await sync_to_async(lambda: start(work, id=id, subject=subject))()


def start_many(
    works: Iterable[W], *, ids: Iterable[object] | None = None, subjects: "Iterable[Model | None] | None" = None
) -> "list[UnitOf[W]]":
    """Do as `start` does for each work, all or none, and return the units in order.

    `ids` and `subjects` have an item for each work, which may be None.
    """
    from workflows.running import starting

    return cast("list[UnitOf[W]]", starting.start_many(works, ids, subjects))
