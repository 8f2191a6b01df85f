"""Instances and executions as JSON, with their secrets masked: what the commands and the REST API give."""

from typing import Any

from logging_json.masking import mask, mask_data
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.operating import editing
from scheduled_actions.operating.instances import next_firing, state_of, trigger_of
from scheduled_actions.operating.waiting import awaited_by


def values_of(row: object, *names: str) -> dict[str, Any]:
    return {name: getattr(row, name) for name in names}


def instance_record(instance: ActionInstance) -> dict[str, Any]:
    trigger = trigger_of(instance)
    return {
        "id": instance.pk,
        **editing.shown(instance),
        "enabled": instance.enabled,
        "state": state_of(instance),
        "schedule": trigger and trigger.describe(),
        "next_at": next_firing(instance),
        "problem": trigger.problem if trigger else "",
        "failing_since": instance.failing_since,
        "skips": instance.skips,
        "declared": instance.declared,
        "overridden": instance.overridden,
    }


def execution_summary(execution: Execution) -> dict[str, Any]:
    plain = ("action", "status", "triggered", "scheduled_for", "started_at", "ended_at", "attempt", "missed")
    return {
        "id": execution.pk,
        "instance": execution.instance_id,
        **values_of(execution, *plain, "progress_done", "progress_total", "retried_as"),
        "seconds": None if execution.duration is None else execution.duration.total_seconds(),
        "error": mask(execution.error),
    }


def execution_record(execution: Execution) -> dict[str, Any]:
    masked = {name: mask_data(getattr(execution, name)) for name in ("parameters", "result", "log")}
    waits_for = awaited_by(execution.job_ref) if execution.status in Execution.LIVE else None
    return execution_summary(execution) | {"waits_for": waits_for} | masked
