"""An instance as people read it."""

import copy
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Q

from scheduled_actions.definitions import actions
from scheduled_actions.engine import clock
from scheduled_actions.models import ActionInstance, Trigger
from scheduled_actions.running.health import MOST_SKIPS

RETRY_OPTIONS = ("times", "delay", "factor", "max_delay", "jitter")
JUST_NOW = timedelta(seconds=1)  # A new interval's first slot is the moment at which it is made.
STATES = {
    "enabled": Q(enabled=True, retired=False),
    "disabled": Q(enabled=False),
    "failing": Q(failing_since__isnull=False),
    "skipping": Q(skips__gte=MOST_SKIPS),
    "broken": Q(trigger__problem__gt=""),
    "finished": Q(enabled=True, retired=False, trigger__isnull=False, trigger__next_at__isnull=True),
    "retired": Q(retired=True),
}


def trigger_of(instance: ActionInstance) -> Trigger | None:
    return getattr(instance, "trigger", None)


def next_firing(instance: ActionInstance) -> datetime | None:
    trigger = trigger_of(instance)
    return next(iter(trigger.upcoming(1)), None) if trigger and not trigger.problem else None


def firings_to_come(trigger: Trigger, count: int) -> list[datetime]:
    """List the next firings, without the slots that have passed while no cluster fired them."""
    now, trigger = clock.now(), copy.copy(trigger)
    if trigger.next_at and trigger.next_at < now - JUST_NOW:
        due = trigger.definition.due(trigger.next_at, now, trigger.fired)
        trigger.next_at, trigger.fired = due.next_at, trigger.fired + len(due.slots)
    return trigger.upcoming(count)


def state_of(instance: ActionInstance) -> str:
    """Name the one thing most worth knowing about an instance."""
    trigger = trigger_of(instance)
    states = {
        "disabled": not instance.enabled,
        "retired": instance.retired,
        "code missing": not actions.find(instance.action),
        "broken": trigger and trigger.problem,
        "skipping": instance.skips >= MOST_SKIPS,
        "failing": instance.failing_since,
        "finished": trigger and not trigger.next_at,
    }
    return next((state for state, holds in states.items() if holds), "enabled")


def retry_of(instance: ActionInstance) -> dict[str, Any] | None:
    """Return the part of the retry rule that may be edited, which leaves out the code that `when` names."""
    if not isinstance(instance.retry, dict):
        return None
    return {name: instance.retry.get(name) for name in RETRY_OPTIONS}
