"""Sends the app's signals from an internal job, so that no receiver runs in a step, in the dispatcher or under a lock.

A pending signal is a dict that is stored in that job. None is made for a signal that has no receiver.
"""

from collections.abc import Sequence

from logging_json.context import job_context
from scheduled_actions.engine import bulk, internal_jobs, registry, send_signal
from workflows import signals
from workflows.events import Event, Stored
from workflows.models import WorkUnit
from workflows.work import works

BYTES_PER_JOB = 5000  # Some dozens of signals.


def for_unit(signal: str, unit: WorkUnit, step: str, error: str = "") -> list[Stored]:
    if not getattr(signals, signal).has_listeners(works.find(unit.name)):
        return []
    return [{"signal": signal, "context": unit.context, "unit": unit.pk, "step": step, "error": error}]


def for_event(signal: str, event: Stored) -> list[Stored]:
    if not getattr(signals, signal).has_listeners(Event):
        return []
    return [{"signal": signal, "context": event["context"], "event": event}]


def send_later(pending: Sequence[Stored]) -> None:
    """Have a worker send these signals once the present transaction has committed."""
    lists: list[list[Stored]] = []
    size = 0
    for each in pending:
        if not lists or size > BYTES_PER_JOB:
            lists.append([])
            size = 0
        lists[-1].append(each)
        size += len(bulk.dumps(each))
    if lists:
        internal_jobs.each(send, *lists)


@registry.internal_job("send-workflow-signal")
def send(pending: Stored) -> None:
    signal = getattr(signals, pending["signal"])
    with job_context(pending["context"]):
        if "event" in pending:
            send_signal(signal, Event, event=Event.from_stored(pending["event"]))
        elif unit := WorkUnit.objects.filter(pk=pending["unit"]).first():
            send_signal(signal, works.find(unit.name), unit=unit, step=pending["step"], error=pending["error"])
