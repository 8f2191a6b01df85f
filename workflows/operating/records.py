"""Units and events as JSON for the command, with their secrets masked."""

from typing import Any

from logging_json.masking import mask, mask_data
from scheduled_actions.operating.records import values_of
from scheduled_actions.operating.terminal import Record
from workflows.events import Event
from workflows.models import QueuedEvent, TimelineEntry, WorkUnit
from workflows.operating.events import events_near
from workflows.operating.units import event_data, event_title, note_waits


def unit_summary(unit: Any) -> Record:
    """`unit` has been through `note_waits`."""
    names = ("id", "name", "key", "status", "step", "subject_type", "subject_id")
    return values_of(unit, *names, "started_at", "changed_at", "ended_at") | {
        "waits_for": " or ".join(map(str, unit.waits)) or unit.step_waits_for or "",
        "missing_code": unit.missing_code(),
        "error": mask(unit.error),
    }


def unit_record(unit: WorkUnit) -> Record:
    note_waits([unit])
    timeline = [
        values_of(each, "at", "step", "outcome") | {"event": _event(each.event), "error": mask(each.error)}
        for each in TimelineEntry.objects.filter(unit=unit)
    ]
    queued = [{"id": event.pk, "event": str(event), "why": why} for event, why in events_near(unit)]
    own = {"state": mask_data(unit.state), "event": _event(unit.event), "queued_events": queued, "timeline": timeline}
    return unit_summary(unit) | own


def event_record(event: QueuedEvent) -> Record:
    names = ("id", "type", "key", "event_id", "sent_at", "sent_by", "expires_at")
    return values_of(event, *names) | {"data": mask_data(event.data)}


def _event(event: Event | None) -> Record | None:
    return {"what": event_title(event), "data": event_data(event)} if event else None
