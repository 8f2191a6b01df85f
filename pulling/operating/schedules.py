"""A schedule as people read it."""

from typing import Any

from django.db.models import Q

from pulling.feed import feeds

STATES = {"enabled": Q(enabled=True), "disabled": Q(enabled=False), "broken": Q(problem__gt="") | Q(error__gt="")}


def state_of(schedule: Any) -> str:
    """`schedule` has been through `failures.note_on_schedules`."""
    if not schedule.enabled:
        return "disabled"
    if not feeds.find(schedule.feed):
        return "code missing"
    return "broken" if schedule.problem or schedule.error else "failing" if schedule.failure else "enabled"
