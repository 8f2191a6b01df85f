from workflows.models.matching import EventId, MatchingLock, Wait
from workflows.models.queued_event import QueuedEvent
from workflows.models.timeline import TimelineEntry
from workflows.models.work_unit import Waiting, WorkUnit

__all__ = ["EventId", "MatchingLock", "QueuedEvent", "TimelineEntry", "Wait", "Waiting", "WorkUnit"]
