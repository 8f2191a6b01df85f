"""The timers that the dispatcher runs for this app: paused units' deadlines, and the expiry of queued events."""

import logging
from collections import defaultdict

from logging_json import Logger
from scheduled_actions.engine import Timer
from workflows import inbox
from workflows.jobs import LANE
from workflows.models import QueuedEvent, WorkUnit
from workflows.running import signalling
from workflows.running.changes import FIRST_FEW

log = Logger("workflows")


def _post_overdue(units: list[WorkUnit]) -> None:
    # Resuming them here would overtake an event that was sent in time and is still in the inbox.
    WorkUnit.objects.filter(pk__in=[unit.pk for unit in units]).update(wake_at=None)
    payloads = [{"unit": unit.pk, "overdue": unit.version} for unit in units]
    if len(units) < FIRST_FEW:
        inbox.post(*payloads)
    else:
        # Very many may share this deadline, so they yield to all other units, in the inbox and in the queue of steps.
        # That changes no outcome: a unit takes no event that was sent after its deadline.
        inbox.post(*(payload | {"taken": len(units)} for payload in payloads), priority=inbox.YIELDING)


def _expire(events: list[QueuedEvent]) -> None:
    QueuedEvent.objects.filter(pk__in=[event.pk for event in events]).discard()
    signalling.send_later([each for event in events for each in signalling.for_event("event_expired", event.stored())])
    keys = defaultdict(list)
    for event in events:
        keys[event.type].append(event.key)
    for kind, some in keys.items():
        text = "%d queued %s event(s) expired untaken, the first with key %r"
        log.event("event.expired", text, len(some), kind, some[0], level=logging.WARNING)


timers = [
    Timer(WorkUnit.objects.only("version"), "wake_at", _post_overdue, feeds=LANE),
    Timer(QueuedEvent.objects.all(), "expires_at", _expire),
]
