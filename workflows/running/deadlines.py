"""The dispatcher's part: units whose time has come, and queued events whose time is over."""

import logging
from collections import defaultdict

from logging_json import Logger
from scheduled_actions.engine.timers import Timer
from workflows.models import QueuedEvent, WorkUnit
from workflows.running import mail, notices
from workflows.sql import LANE

log = Logger("workflows")


def _post_overdue(units: list[WorkUnit]) -> None:
    # By mail, so that an event that was sent in time, and is not matched yet, still wins.
    WorkUnit.objects.filter(pk__in=[unit.pk for unit in units]).update(wake_at=None)
    mail.post(*({"unit": unit.pk, "overdue": unit.turn} for unit in units))


def _expire(events: list[QueuedEvent]) -> None:
    QueuedEvent.objects.filter(pk__in=[event.pk for event in events]).discard()
    notices.give([notice for event in events for notice in notices.of_event("event_expired", event.stored())])
    keys = defaultdict(list)
    for event in events:
        keys[event.type].append(event.key)
    for kind, some in keys.items():
        text = "%d queued %s event(s) expired untaken, the first with key %r"
        log.event("event.expired", text, len(some), kind, some[0], level=logging.WARNING)


timers = [
    Timer(WorkUnit.objects.only("turn"), "wake_at", _post_overdue, feeds=LANE),
    Timer(QueuedEvent.objects.all(), "expires_at", _expire),
]
