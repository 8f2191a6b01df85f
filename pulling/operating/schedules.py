"""A schedule as people read it."""

from django.db.models import Q

from pulling.feed import feeds
from pulling.models import ScheduledPull

STATES = {"enabled": Q(enabled=True), "disabled": Q(enabled=False), "broken": Q(problem__gt="") | Q(error__gt="")}


def state_of(schedule: ScheduledPull) -> str:
    if not schedule.enabled:
        return "disabled"
    if not feeds.find(schedule.feed):
        return "code missing"
    return "broken" if schedule.problem or schedule.error else "enabled"
