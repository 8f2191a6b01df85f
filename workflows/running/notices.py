"""Sends the app's signals from a chore, so that no receiver runs inside a step, the dispatcher or a lock."""

from collections.abc import Sequence

from logging_json.context import job_context
from scheduled_actions.engine import bulk, chores
from workflows import signals
from workflows.events import Event, Stored
from workflows.models import WorkUnit
from workflows.work import works

BYTES_A_CHORE = 5000  # Some dozens of notices.


def of_unit(signal: str, unit: WorkUnit, step: str, error: str = "") -> list[Stored]:
    if not getattr(signals, signal).has_listeners(works.find(unit.name)):
        return []
    return [{"signal": signal, "context": unit.context, "unit": unit.pk, "step": step, "error": error}]


def of_event(signal: str, event: Stored) -> list[Stored]:
    if not getattr(signals, signal).has_listeners(Event):
        return []
    return [{"signal": signal, "context": event["context"], "event": event}]


def give(notices: Sequence[Stored]) -> None:
    batch, size = [], 0
    for count, notice in enumerate(notices, 1):
        batch.append(notice)
        size += len(bulk.dumps(notice))
        if size > BYTES_A_CHORE or count == len(notices):
            chores.each(send, batch)
            batch, size = [], 0


def send(notice: Stored) -> None:
    signal = getattr(signals, notice["signal"])
    with job_context(notice["context"]):
        if "event" in notice:
            signal.send_robust(Event, event=Event.from_stored(notice["event"]))
        elif unit := WorkUnit.objects.filter(pk=notice["unit"]).first():
            signal.send_robust(works.find(unit.name), unit=unit, step=notice["step"], error=notice["error"])
