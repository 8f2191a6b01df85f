"""Creates executions and their jobs."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.transaction import atomic

from scheduled_actions.batches import batch as new_batch
from scheduled_actions.batches import joining
from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import bulk, clock, db, members, queue, storable, waking
from scheduled_actions.jobs import FUNCTION, LANE, execution_ref
from scheduled_actions.models import ActionInstance, Batch, Execution, Job, Trigger
from scheduled_actions.running import admission, backfills, discarding, instance_code
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.triggers import Due


class NewExecution(NamedTuple):
    payload: ExecutionPayload
    slot: datetime
    queue: str
    priority: int = 0
    missed: int = 0  # Slots passed over just before this one.
    expires_at: datetime | None = None
    is_far_back: bool = False  # In a backfill, behind the runs that are held.


def execute(instance: ActionInstance, parameters: dict[str, Any] | None, delay: float) -> Execution:
    """Queue an ad hoc run. In a caller's transaction this only appends, and the dispatcher admits it later."""
    slot = clock.at(clock.time() + delay)
    payload = _payload(instance, slot, instance.trigger.spec if hasattr(instance, "trigger") else None)
    payload = payload if parameters is None else payload._replace(parameters=parameters)
    new = NewExecution(payload, slot, instance.queue, instance.priority)
    if not delay and instance.concurrency == Concurrency.ALLOW:
        return _insert_one(new, Job.State.READY)
    if delay or connection.in_atomic_block:
        return _insert_one(new, Job.State.WAITING)
    with db.transaction():
        locked = ActionInstance.objects.lock_available([instance.pk])
        (pk,) = joining.join(lambda key: _admit_and_insert([new], locked, batch_key=key))
        return Execution.objects.get(pk=pk)


def backfill(instance: ActionInstance, slots: Sequence[datetime]) -> Batch:
    """Queue a run for each slot. They are held, so each starts when no earlier run of the instance is left."""
    payloads = [_payload(instance, slot, instance.trigger.spec, in_turn=True) for slot in slots]
    runs = [
        NewExecution(*each, instance.queue, instance.priority, is_far_back=index >= backfills.MOST_HELD)
        for index, each in enumerate(zip(payloads, slots, strict=True))
    ]
    states = [Job.State.WAITING if run.is_far_back else Job.State.HELD for run in runs]
    with new_batch(f"Backfill of {instance}"[: storable.NAME_LENGTH]) as made:
        joining.join(lambda key: _insert(runs, states, batch_key=key, due_at=clock.now()), len(runs))
        waking.wake(waking.DISPATCHER)
    return made


def execute_again(instance: ActionInstance, parameters: dict[str, Any], slot: datetime) -> Execution:
    """Queue a run for a slot that has passed. It waits its turn, and is neither rejected nor replaces another."""
    allowed = instance.concurrency == Concurrency.ALLOW
    spec = instance.trigger.spec if hasattr(instance, "trigger") else None
    payload = _payload(instance, slot, spec, in_turn=not allowed)._replace(parameters=parameters)
    new = NewExecution(payload, slot, instance.queue, instance.priority)
    return _insert_one(new, Job.State.READY if allowed else Job.State.WAITING, due_at=clock.now())


def call(
    path: str,
    keywords: dict[str, Any],
    *,
    retry: dict[str, Any] | None,
    timeout: float | None,
    queue_name: str,
    key: str = "",
    handled: bool = False,
) -> Execution:
    """Queue a run of a plain function, which belongs to no instance."""
    slot = clock.now()
    payload = ExecutionPayload(
        FUNCTION + path,
        slot.isoformat(),
        keywords,
        name=path,
        retry=retry,
        timeout=timeout,
        key=key or uuid.uuid4().hex,
        handled=handled,
    )
    return _insert_one(NewExecution(payload, slot, queue_name), Job.State.READY)


def fire(firings: Sequence[tuple[Trigger, Due]]) -> None:
    """Queue a run for each slot that is due. Those of an instance that someone else has locked are admitted later."""
    ids = [trigger.instance_id for trigger, _ in firings]
    locked = ActionInstance.objects.lock_available(ids)
    instances = locked | ActionInstance.objects.in_bulk(set(ids) - locked.keys())
    batch = []
    for trigger, due in firings:
        instance, grace = instances[trigger.instance_id], trigger.definition.grace
        payloads = [_payload(instance, slot, trigger.spec, in_turn=len(due.slots) > 1) for slot in due.slots]
        for index, (payload, slot) in enumerate(zip(payloads, due.slots, strict=True)):
            expires_at = slot + timedelta(seconds=grace) if grace else None
            batch.append(
                NewExecution(payload, slot, instance.queue, instance.priority, 0 if index else due.missed, expires_at)
            )
    _admit_and_insert(batch, locked, triggered=True)


def _payload(instance: ActionInstance, slot: datetime, spec: Any, *, in_turn: bool = False) -> ExecutionPayload:
    if not isinstance(instance.parameters, dict) or not isinstance(instance.retry, dict | None):
        raise ValueError("parameters and retry must each be a JSON object.")
    return ExecutionPayload(
        slot=slot.isoformat(),
        parameters=instance.parameters,
        instance=instance.pk,
        zone=spec.get("timezone") if isinstance(spec, dict) else None,
        in_turn=in_turn,
        **instance_code.payload_fields(instance),
    )


def _admit_and_insert(
    batch: list[NewExecution],
    locked: dict[int, ActionInstance],
    *,
    triggered: bool = False,
    batch_key: int | None = None,
) -> list[int]:
    policy = admission.ConcurrencyPolicy(locked, [new.payload for new in batch])
    states = [policy.decide(new.payload) for new in batch]
    executions = _insert(batch, states, triggered=triggered, batch_key=batch_key)
    if triggered and None in states:
        policy.count_skips([pk for pk, state in zip(executions, states, strict=True) if state is None])
    return executions


def _insert_one(new: NewExecution, state: Job.State, due_at: datetime | None = None) -> Execution:
    with atomic(savepoint=False):
        (pk,) = joining.join(lambda key: _insert([new], [state], batch_key=key, due_at=due_at))
    execution = Execution(pk=pk, aged_from=new.slot, **_execution_values(new))
    execution._state.adding, execution._state.db = False, connection.alias
    return execution


def _execution_values(new: NewExecution) -> bulk.Values:
    return {
        "instance_id": new.payload.instance,
        "action": new.payload.action.removeprefix(FUNCTION),
        "parameters": new.payload.parameters,
        "scheduled_for": new.slot,
        "missed": new.missed,
    }


def _insert(
    batch: list[NewExecution],
    states: Sequence[Job.State | None],
    *,
    triggered: bool = False,
    batch_key: int | None = None,
    due_at: datetime | None = None,
) -> list[int]:
    """Insert the executions, and a job in the given state for each. One with no state is skipped, and has no job."""
    values = [_execution_values(new) for new in batch]
    executions = bulk.insert(Execution, values, triggered=triggered, aged_from=clock.now())
    jobs: dict[Job.State | None, list[bulk.Values]] = {}
    for new, state, execution in zip(batch, states, executions, strict=True):
        jobs.setdefault(state, []).append(
            {
                "code": new.payload.code(),
                "ref": execution_ref(execution),
                "key": -(new.payload.instance or 0) if new.is_far_back else new.payload.instance,
                "queue": new.queue,
                "priority": new.priority,
                "payload": new.payload.dumps(),
                "due_at": due_at or new.slot,
                "wake_at": (due_at or new.slot) if state == Job.State.WAITING and not new.is_far_back else None,
                "expires_at": new.expires_at,
            }
        )
    if skipped := jobs.pop(None, []):
        discarding.record_not_run([job["ref"] for job in skipped], discarding.REJECTED)
        members.count_ends([Job(batch=batch_key)] * len(skipped), members.CANCELLED)
    for state, rows in jobs.items():
        queue.enqueue(LANE, rows, state=state, batch=batch_key)
    return executions
