"""Pausing a queue of tasks and actions."""

from dataclasses import dataclass
from typing import Any

from django.apps import apps

from scheduled_actions import engine
from scheduled_actions.jobs import LANE, TASK_LANE
from scheduled_actions.options import clean_queue


@dataclass(frozen=True)
class Queue:
    name: str

    @property
    def paused(self) -> bool:
        return bool(_pauses().filter(name=self.name).exists())

    def pause(self) -> None:
        """Start none of its executions, on any cluster, until `resume`. Those that are running go on."""
        _pauses().get_or_create(name=self.name)

    def resume(self) -> None:
        engine.bulk.delete(_pauses().filter(name=self.name))
        for lane in (LANE, TASK_LANE):
            engine.waking.wake(lane)


def queue(name: str) -> Queue:
    """Return the queue of this name. It needs no setting up."""
    return Queue(clean_queue(name))


def _pauses() -> Any:
    return apps.get_model("scheduled_actions.PausedQueue").objects
