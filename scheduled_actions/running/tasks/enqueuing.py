"""Creates the executions and jobs of tasks. It only appends."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import DEFAULT_DB_ALIAS

from logging_json.context import dump_context
from scheduled_actions.batches import joining
from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import bulk, clock, code_paths, storable, waking
from scheduled_actions.jobs import KEY_LANE, TASK, TASK_LANE
from scheduled_actions.models import Execution, Job
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.store import NewTasks, store
from scheduled_actions.tasks.definition import AnyTask, Call

DEFAULTS = {field.attname: field.get_default() for field in Execution._meta.concrete_fields}


def enqueue(
    task: AnyTask, calls: Sequence[Call], details: dict[str, Any], slot: datetime | None = None
) -> list[Execution]:
    """Queue a run for each call. `details` are kept in each execution's `task`. A retry gives its first `slot`."""
    if not calls:
        return []
    now = clock.time()
    created, due_at = clock.at(now), clock.at(now + task.delay_seconds)
    slot = slot or due_at
    payload = ExecutionPayload(
        TASK + task.path,
        slot.isoformat(),
        {},
        name=task.path,
        listeners=tuple(map(code_paths.path_of, task.listeners)),
        queue=task.queue,
        priority=task.priority,
    )
    details = {"queue": task.queue, "priority": task.priority, **details}
    job: bulk.Values = {"lane": TASK_LANE, "queue": task.queue, "priority": task.priority, "due_at": due_at}
    job |= {"code": payload.action, "context": dump_context(), "state": int(Job.State.READY), "wake_at": None}
    if task.key is not None and task.concurrency != Concurrency.ALLOW:
        details["key"] = task.key
        digest = storable.digest(f"{task.path}\0{task.key}".encode())
        payload = payload._replace(task_key=digest, concurrency=task.concurrency.value)
        job |= {"lane": KEY_LANE, "queue": "", "priority": 0, "due_at": created}
    elif task.delay_seconds:
        job |= {"state": int(Job.State.WAITING), "wake_at": due_at}
    shared = {"action": task.path, "task": details, "scheduled_for": slot, "aged_from": created}
    parameters = [call.parameters for call in calls]
    payloads = [payload._replace(parameters=call.parameters, positional=call.positional).dumps() for call in calls]
    wakes = waking.DISPATCHER if job["wake_at"] else job["lane"]
    ids = joining.join(
        lambda key: store.insert_tasks(NewTasks(shared, job | {"batch": key}, parameters, payloads, wakes)), len(calls)
    )
    stored = DEFAULTS | shared
    rows = (stored | {"id": pk, "parameters": each} for pk, each in zip(ids, parameters, strict=True))
    return [Execution.from_db(DEFAULT_DB_ALIAS, row.keys(), list(row.values())) for row in rows]
