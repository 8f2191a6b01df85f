"""An execution's job carries all that its run needs, so starting one reads no other table."""

import json
from typing import Any, NamedTuple, Self

from scheduled_actions.engine import bulk
from scheduled_actions.engine.code import needing
from scheduled_actions.models.execution import execution_id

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
