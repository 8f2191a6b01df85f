"""Mail: jobs that tell matching of an event, a pause, an end or a deadline. Posting one only appends."""

from typing import Any

from scheduled_actions.engine import bulk, queue
from workflows.events import ENDED, Stored, channel
from workflows.sql import LANE, MAIL

CODE = "workflows.mail"


def post(*letters: Stored) -> None:
    """A letter has a `channel`, with or without an `event`, or else a `unit`, with or without an `overdue` turn."""
    queue.enqueue(LANE, [{"payload": bulk.dumps(letter)} for letter in letters], queue=MAIL, code=CODE)


def of_end(ref: str) -> Stored:
    return {"channel": channel(ENDED, ref)}


def on_unit_deleted(instance: Any, **_: Any) -> None:
    if instance.watched:
        post(of_end(instance.job_ref))


def on_watched_job_ended(ref: str, **_: Any) -> None:
    post(of_end(ref))
