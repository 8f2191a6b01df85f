"""Creates executions and their jobs."""

import uuid
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db import connection
from django.db.transaction import atomic

from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import bulk, clock, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.models.execution import REF
from scheduled_actions.running import admission
from scheduled_actions.running.order import FUNCTION, LANE, Order, code_of
from scheduled_actions.triggers import Due


class Launch(NamedTuple):
    order: Order
    slot: datetime
    queue: str
    priority: int = 0
    missed: int = 0
    expires_at: datetime | None = None


def execute(instance: ActionInstance, parameters: dict[str, Any] | None, delay: float) -> Execution:
    """Queue an ad hoc run. In a caller's transaction this only appends, and the dispatcher admits it later."""
    slot = clock.at(clock.time() + delay)
    order = _order(instance, slot, instance.trigger.spec if hasattr(instance, "trigger") else None)
    order = order if parameters is None else order._replace(parameters=parameters)
    launch = Launch(order, slot, instance.queue, instance.priority)
    if not delay and instance.concurrency == Concurrency.ALLOW:
        return _store_one(launch, Job.State.READY)
    if delay or connection.in_atomic_block:
        return _store_one(launch, Job.State.WAITING)
    with transaction():
        return Execution.objects.get(pk=_admit_and_store([launch], admission.lock([instance.pk]))[0])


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
    slot = clock.now()
    order = Order(
        FUNCTION + path,
        slot.isoformat(),
        keywords,
        name=path,
        retry=retry,
        timeout=timeout,
        key=key or uuid.uuid4().hex,
        handled=handled,
    )
    return _store_one(Launch(order, slot, queue_name), Job.State.READY)


def fire(firings: Sequence[tuple[Trigger, Due]]) -> None:
    ids = [trigger.instance_id for trigger, _ in firings]
    locked = admission.lock(ids)
    instances = locked | ActionInstance.objects.in_bulk(set(ids) - locked.keys())
    launches = []
    for trigger, due in firings:
        instance, grace = instances[trigger.instance_id], trigger.definition.grace
        orders = [_order(instance, slot, trigger.spec, in_turn=len(due.slots) > 1) for slot in due.slots]
        for index, (order, slot) in enumerate(zip(orders, due.slots, strict=True)):
            expires_at = slot + timedelta(seconds=grace) if grace else None
            launches.append(
                Launch(order, slot, instance.queue, instance.priority, 0 if index else due.missed, expires_at)
            )
    _admit_and_store(launches, locked, triggered=True)


def _order(instance: ActionInstance, slot: datetime, spec: Any, *, in_turn: bool = False) -> Order:
    if not isinstance(instance.parameters, dict) or not isinstance(instance.retry, dict | None):
        raise ValueError("parameters and retry must each be a JSON object.")
    return Order(
        slot=slot.isoformat(),
        parameters=instance.parameters,
        instance=instance.pk,
        name=str(instance),
        zone=spec.get("timezone") if isinstance(spec, dict) else None,
        in_turn=in_turn,
        **code_of(instance),
    )


def _admit_and_store(
    launches: list[Launch], locked: dict[int, ActionInstance], *, triggered: bool = False
) -> list[int]:
    door = admission.Door(locked)
    states = [door.decide(launch.order) for launch in launches]
    executions = _store(launches, states, triggered=triggered)
    door.close()
    return executions


def _store_one(launch: Launch, state: Job.State) -> Execution:
    with atomic(savepoint=False):
        (pk,) = _store([launch], [state])
    execution = Execution(pk=pk, aged_from=launch.slot, **_execution_values(launch))
    execution._state.adding, execution._state.db = False, connection.alias
    return execution


def _execution_values(launch: Launch) -> bulk.Values:
    return {
        "instance_id": launch.order.instance,
        "action": launch.order.action.removeprefix(FUNCTION),
        "parameters": launch.order.parameters,
        "scheduled_for": launch.slot,
        "missed": launch.missed,
    }


def _store(launches: list[Launch], states: Sequence[Job.State | None], *, triggered: bool = False) -> list[int]:
    """Insert the executions, and a job in the given state for each. One with no state is skipped, and has no job."""
    values = [_execution_values(launch) for launch in launches]
    executions = bulk.insert(Execution, values, triggered=triggered, aged_from=clock.now())
    jobs: dict[Job.State | None, list[bulk.Values]] = {}
    for launch, state, execution in zip(launches, states, executions, strict=True):
        jobs.setdefault(state, []).append(
            {
                "code": launch.order.code(),
                "ref": f"{REF}{execution}",
                "key": launch.order.instance,
                "queue": launch.queue,
                "priority": launch.priority,
                "payload": launch.order.payload(),
                "due_at": launch.slot,
                "wake_at": launch.slot if state == Job.State.WAITING else None,
                "expires_at": launch.expires_at,
            }
        )
    if skipped := jobs.pop(None, []):
        admission.record_unrun([job["ref"] for job in skipped], admission.REJECTED)
    for state, rows in jobs.items():
        queue.enqueue(LANE, rows, state=state)
    return executions
