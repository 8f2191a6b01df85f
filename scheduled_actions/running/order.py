"""An execution's job carries all that its run needs, so starting one reads no other table."""

import json
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from scheduled_actions.engine import bulk, queue
from scheduled_actions.engine.code import needing
from scheduled_actions.engine.models import Job
from scheduled_actions.models.execution import Execution, execution_id

if TYPE_CHECKING:
    from scheduled_actions.models import ActionInstance

LANE = "actions"
RECOVERY_LANE = "recoveries"
FUNCTION = "function:"  # Begins the code of a plain function, as opposed to a registered action.


class Order(NamedTuple):
    action: str
    slot: str
    parameters: dict[str, Any]
    execution: int = 0
    instance: int | None = None
    name: str = ""
    zone: str | None = None
    timeout: float | None = None
    retry: dict[str, Any] | None = None
    listeners: tuple[str, ...] = ()
    in_turn: bool = False  # One of several slots caught up on together.
    key: str = ""
    handled: bool = False  # Its caller deals with a failure, so `drain` does not raise it.

    @classmethod
    def read(cls, ref: str | None, payload: str) -> Self:
        return cls(execution=execution_id(ref), **json.loads(payload))

    def payload(self) -> str:
        return bulk.dumps(
            {name: value for name, value in zip(self._fields, self, strict=True) if value or name == "parameters"}
        )

    def code(self) -> str:
        when = self.retry and self.retry.get("when")
        return needing(self.action, *self.listeners, f"{FUNCTION}{when}" if when else None)


def code_of(instance: "ActionInstance") -> dict[str, Any]:
    """Return the fields of an order that say what to run, and how."""
    listeners = tuple(map(str, instance.listeners))
    return {"action": instance.action, "listeners": listeners, "retry": instance.retry, "timeout": instance.timeout}


def reissue(instance: "ActionInstance", jobs: Iterable[Job]) -> None:
    """Have locked jobs that have not started follow their instance's code: what they name may be gone for good."""
    code = code_of(instance)
    for job in jobs:
        order = Order.read(job.ref, job.payload)._replace(**code)
        if order.code() != job.code:
            queue.rows([job]).update(code=order.code(), payload=order._replace(execution=0).payload())
            Execution.objects.filter(pk=order.execution).update(action=order.action)
