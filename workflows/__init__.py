"""Durable workflows: classes whose steps wait for events, times and other work."""

from typing import TYPE_CHECKING

from scheduled_actions.engine.retry import Retry
from workflows.events import Event
from workflows.pause import Pause
from workflows.sending import connect, inform, trigger
from workflows.work import Work

if TYPE_CHECKING:
    from django.db.models import Model

    from workflows.models import WorkUnit

__all__ = ["Event", "Pause", "Retry", "Work", "connect", "inform", "start", "trigger"]


def start(work: Work, *, id: object = None, subject: "Model | None" = None) -> "WorkUnit":
    """Store a unit in the caller's transaction; a worker runs its `start` step after the commit.

    If a unit has this `id` already, that one is returned, whatever its status. `subject` is the row that it is about.
    """
    from workflows.running import starting

    return starting.start(work, id, subject)
