from workflows.models.matching import EventId, Gate, Wait
from workflows.models.queued_event import QueuedEvent
from workflows.models.timeline import TimelineEntry
from workflows.models.work_unit import Waiting, WorkUnit

__all__ = ["EventId", "Gate", "QueuedEvent", "TimelineEntry", "Wait", "Waiting", "WorkUnit"]
