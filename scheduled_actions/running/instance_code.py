"""Copies from an instance to its jobs what says which code to run, and how."""

from collections.abc import Iterable
from typing import Any

from scheduled_actions.engine import Job, queue
from scheduled_actions.jobs import execution_id
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.running.payload import ExecutionPayload


def payload_fields(instance: ActionInstance) -> dict[str, Any]:
    return {
        "name": str(instance),
        "action": instance.action,
        "listeners": tuple(map(str, instance.listeners)),
        "retry": instance.retry,
        "timeout": instance.timeout,
    }


def update_jobs(instance: ActionInstance, jobs: Iterable[Job]) -> None:
    """Give locked jobs that are not running their instance's present code. What they named may be gone for good."""
    fields = payload_fields(instance)
    for job in jobs:
        payload = ExecutionPayload.read(job.payload)._replace(**fields)
        if payload.code() != job.code:
            queue.rows([job]).update(code=payload.code(), payload=payload.dumps())
            Execution.objects.filter(pk=execution_id(job.ref)).update(action=payload.action)
