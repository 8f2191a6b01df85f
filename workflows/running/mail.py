"""Mail: jobs that tell matching of an event, a pause, an end or a deadline. Posting one only appends."""

from typing import Any

from scheduled_actions.engine import bulk, clock, queue, waking
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.timers import LOOK_AGAIN
from workflows.events import ENDED, Stored, channel
from workflows.sql import LANE, MAIL

CODE = "workflows.mail"


def post(*letters: Stored, due_at: float | None = None) -> None:
    """A letter has a `channel`, with or without an `event`, or else a `unit`, perhaps `overdue` or `ended`."""
    queue.enqueue(LANE, [{"payload": bulk.dumps(letter)} for letter in letters], due_at=due_at, queue=MAIL, code=CODE)


def put_off(pk: int) -> None:
    Job.objects.ready().filter(pk=pk).update(state=Job.State.WAITING, wake_at=clock.now() + LOOK_AGAIN)
    waking.wake(waking.DISPATCHER)


def of_end(ref: str) -> Stored:
    return {"channel": channel(ENDED, ref)}


def on_unit_deleted(instance: Any, **_: Any) -> None:
    post(of_end(instance.job_ref))  # Whatever its `watched` says, which may be out of date.


def on_watched_job_ended(ref: str, **_: Any) -> None:
    post(of_end(ref))
