"""An execution's job carries all that its run needs, so starting one reads no other table."""

import json
from typing import Any, NamedTuple, Self

from scheduled_actions.engine import bulk, code_paths, storable
from scheduled_actions.jobs import FUNCTION

# The stored JSON begins with a digest of the parameters, so that SQL can find equal ones without parsing any.
# Its key comes again later, so a JSON parser drops it: version 0.1.0 fails on a key that it does not know.
DIGEST_KEY = '{"slot":'
PREFIX_LENGTH = len(DIGEST_KEY) + len('"0123456789abcdef",')
WAS_HELD = '"slot":"held",'  # May follow the digest, and is hidden from that version in the same way.


class ExecutionPayload(NamedTuple):
    """The fields' names, but for `was_held`, are the keys of the stored JSON."""

    action: str
    slot: str  # The moment that it is scheduled for, in ISO 8601.
    parameters: dict[str, Any]
    instance: int | None = None
    name: str = ""  # For log lines.
    zone: str | None = None  # The trigger's time zone.
    timeout: float | None = None
    retry: dict[str, Any] | None = None
    listeners: tuple[str, ...] = ()
    in_turn: bool = False  # One of several missed slots, which run one after another whatever the concurrency.
    was_held: bool = False  # It had to wait for another run of its instance, so more may be waiting for it.
    key: str = ""  # The `idempotency_key` of a plain function.
    handled: bool = False  # Its caller deals with a failure, so `drain` does not raise it.
    # Only tasks have these. Version 0.1.0 never reads their jobs.
    positional: int = 0  # How many of the parameters, from the first, were given by position.
    queue: str = ""  # With `priority`: what the job's columns say, except while it is held.
    priority: int = 0
    task_key: int = 0  # A digest of the task's path and its key.
    concurrency: str = ""

    @classmethod
    def read(cls, stored: str) -> Self:
        """Ignore unknown keys, which a newer version may have written."""
        values = {key: value for key, value in json.loads(stored).items() if key in _KEYS}
        return cls(**values, was_held=stored.startswith(WAS_HELD, PREFIX_LENGTH))

    def dumps(self) -> str:
        values = {name: value for name, value in zip(self._fields, self, strict=True) if value or name == "parameters"}
        return (
            self.prefix() + (WAS_HELD if values.pop("was_held", False) else "") + bulk.dumps(values).removeprefix("{")
        )

    def prefix(self) -> str:
        """Return the start of the stored JSON, which is the same for equal parameters, whatever their order."""
        digest = storable.digest(_canonical(self.parameters).encode()) % 2**64
        return f'{DIGEST_KEY}"{digest:016x}",'

    def code(self) -> str:
        """Return the job's `code`, which names everything that a worker must have to run it."""
        when = self.retry and self.retry.get("when")
        return code_paths.needing(self.action, *self.listeners, f"{FUNCTION}{when}" if when else None)


_KEYS = frozenset(ExecutionPayload._fields) - {"was_held"}
_canonical = json.JSONEncoder(sort_keys=True).encode
