"""A schedule's pace and priority: what the code asks for, and what an operator sets over that.

While an operator's value holds, the code's is kept in the row's `code_values`. Nothing here saves the row.
"""

from typing import TYPE_CHECKING, Any

from scheduled_actions import triggers
from scheduled_actions.durations import Duration
from scheduled_actions.engine import Recurrence, clock
from scheduled_actions.triggers import BaseTrigger, IntervalTrigger, OnceTrigger
from scheduled_actions.triggers.options import to_moment

if TYPE_CHECKING:
    from pulling.models.scheduled_pull import ScheduledPull

BOUNDS: tuple[str, ...] = (*Recurrence.OPTIONS, "start_at")


def from_options(every: Duration | None, trigger: BaseTrigger | None, times: int | None) -> BaseTrigger | None:
    """Return the pace that a call's options give, or None if they give none."""
    if every is not None and trigger is not None:
        raise ValueError("every and trigger cannot both be given.")
    if every is not None:
        return IntervalTrigger(every, times=times)
    if not isinstance(trigger, BaseTrigger | None):
        raise ValueError(f"trigger must be a CronTrigger, IntervalTrigger or OnceTrigger, not {trigger!r:.60}.")
    if trigger is None and times not in (None, 1):
        raise ValueError("times needs every or trigger.")
    return triggers.from_json(trigger.to_json() | {"times": times}) if trigger and times is not None else trigger


def change(row: "ScheduledPull", pace: BaseTrigger | None, priority: int | None, *, override: bool) -> None:
    """Set those that are given. Without `override`, one that an operator has set is only noted as the code's."""
    code = row.code_values or {}
    if pace and "pace" in code and not override:
        code["pace"] = _within_the_old_bounds(pace, code["pace"]).to_json()
    elif pace:
        code = {"pace": row.spec} | code if override else code
        row.follow(_within_the_old_bounds(pace, row.spec), silent=not row.enabled)
    if priority is not None and "priority" in code and not override:
        code["priority"] = priority
    elif priority is not None:
        code = {"priority": row.priority} | code if override else code
        row.priority = priority
    row.code_values = code or None


def reset(row: "ScheduledPull") -> None:
    """Go back to the code's values."""
    code, row.code_values = row.code_values or {}, None
    if "pace" in code:
        row.follow(triggers.from_json(code["pace"]), silent=not row.enabled)
    row.priority = code.get("priority", row.priority)


def under_overrides(
    row: "ScheduledPull", pace: BaseTrigger | None, priority: int | None, delay: float
) -> tuple[BaseTrigger | None, int | None]:
    """Note what the code asks for, and return the pace and the priority that hold. The bounds stay the code's."""
    code = row.code_values or {}
    if "pace" in code:
        code["pace"] = asked = (pace or OnceTrigger(clock.at(clock.time() + delay))).to_json()
        own = {name: value for name, value in row.spec.items() if name not in BOUNDS}
        pace = _within_the_old_bounds(triggers.from_json(own), asked)
    if "priority" in code:
        code["priority"], priority = priority, row.priority
    return pace, priority


def _within_the_old_bounds(pace: BaseTrigger, old: Any) -> BaseTrigger:
    kept = {name: old[name] for name in BOUNDS if isinstance(old, dict) and name in old}
    if "start_at" in kept and to_moment(kept["start_at"], "start_at") <= clock.now():
        del kept["start_at"]  # It would only give the new pace a phase that is not the last tick's.
    return triggers.from_json(kept | pace.to_json())
