"""What a step returns to wait: one or more branches, of which the first to happen wins."""

import inspect
import json
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import MAXYEAR, datetime
from enum import Enum
from functools import cache
from typing import Any, Self

from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Awaitable, Retry, WorkerLost, code_paths, storable
from scheduled_actions.options import DEFAULT
from workflows.events import ENDED, TIMEOUT, Stored, key_name, type_name

StepMethod = Callable[..., Any]
MOST_BRANCHES = 1000
IF_LOST = Retry(times=3, when=WorkerLost).to_json()  # A unit outlives a crash during its call.


class Pause:
    """Made by `Work.pause_for`, `sleep` and `call`. Each `or_` method adds a branch, and returns the same pause."""

    def __init__(self, work: object) -> None:
        self._work = work
        self.branches: list[Stored] = []

    def or_for(
        self,
        what: str | Enum | Awaitable,
        /,
        *,
        key: object = None,
        then: StepMethod,
        on_failure: StepMethod | None = None,
    ) -> Self:
        """Go on if this event comes, or this execution, poll, sync run, batch or unit ends."""
        if isinstance(what, str | Enum):
            if on_failure is not None:
                raise ValueError("on_failure is for awaited work, such as an execution: an event cannot fail.")
            return self._add({"type": type_name(what), "key": key_name(key)}, then)
        row: Any = what
        if not isinstance(what, Awaitable) and hasattr(what, "execute"):
            raise ValueError(f"This {type(what).__name__} has not been started: wait for what its .execute() returns.")
        if not isinstance(what, Awaitable) or row.pk is None:
            raise ValueError(
                "type must be a string, an enum member, an Execution, a PollState, a SyncRun, a Batch or a WorkUnit, "
                f"not {what!r:.60}."
            )
        if key is not None:
            raise ValueError("key is for events only.")
        return self._add(awaiting(row), then, on_failure)

    def or_after(self, duration: Duration, *, then: StepMethod) -> Self:
        """Go on if nothing else has happened this long after the pause."""
        return self._add({"type": TIMEOUT, "after": to_seconds(duration, "duration")}, then)

    def or_at(self, moment: datetime, *, then: StepMethod) -> Self:
        """Go on if nothing else has happened by then."""
        if not isinstance(moment, datetime) or moment.utcoffset() is None:
            raise ValueError(f"moment must be a datetime with a time zone, not {moment!r:.60}.")
        if moment.year == MAXYEAR:
            raise ValueError("moment must be before the year 9999. To wait for ever, leave or_at out.")
        return self._add({"type": TIMEOUT, "at": moment.timestamp()}, then)

    def _call(
        self,
        function: Callable[..., Any],
        keywords: dict[str, Any],
        steps: tuple[StepMethod, StepMethod | None],
        retry: Retry | None,
        timeout: Duration | None,
        queue: str,
    ) -> Self:
        if not isinstance(retry, Retry | None):
            raise ValueError(f"retry must be a Retry, not {retry!r:.60}.")
        call = {
            "path": code_paths.function_path(function, "function"),
            # As text, or the branches' own nesting would count towards the databases' limit.
            "keywords": json.dumps(storable.check_json(keywords, "keywords"), ensure_ascii=False),
            "retry": retry.to_json() if retry else IF_LOST,
            "timeout": None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False),
            "queue_name": storable.check_name(queue, "queue"),
            "key": uuid.uuid4().hex,
        }
        _check_call(function, keywords, retry=retry is not None, timeout=timeout is not None, queue=queue != DEFAULT)
        return self._add({"type": ENDED, "key": None, "call": call}, *steps)

    def _add(self, branch: Stored, then: StepMethod, on_failure: StepMethod | None = None) -> Self:
        if len(self.branches) >= MOST_BRANCHES:
            raise ValueError(f"A pause may wait for at most {MOST_BRANCHES} things.")
        same = (branch["type"], branch.get("key"))
        if same[0] != TIMEOUT and any(same == (other["type"], other.get("key")) for other in self.branches):
            raise ValueError(f"This pause already waits for type {same[0]!r} with key {same[1]!r}.")
        branch["then"] = self._name_of(then, "then")
        if on_failure is not None:
            branch["on_failure"] = self._name_of(on_failure, "on_failure")
        self.branches.append(branch)
        return self

    def _name_of(self, step: Any, field: str) -> str:
        cls, function = type(self._work), getattr(step, "__func__", None)
        name = getattr(step, "__name__", "")
        if getattr(cls, name, None) is not function:  # A decorator has hidden its name.
            name = next((name for name in dir(cls) if getattr(cls, name, None) is function), "")
        if not (function and name and inspect.isfunction(getattr(cls, name))) or inspect.iscoroutinefunction(function):
            hint = "" if callable(step) else " Has a field the same name as the step?"
            raise ValueError(
                f"{field} must be a plain method of {cls.__name__}, such as self.done, not {step!r:.60}.{hint}"
            )
        if not _can_be_a_step(function):
            raise ValueError(
                f"{field}: {cls.__name__}.{name} may need only self and the event. Keep the rest in fields."
            )
        return storable.check_name(name, field)


@cache
def _can_be_a_step(function: StepMethod) -> bool:
    for arguments in (["self"], ["self", "event"]):
        with suppress(TypeError):
            inspect.signature(function).bind(*arguments)
            return True
    return False


def _check_call(function: Callable[..., Any], keywords: dict[str, Any], **given: bool) -> None:
    parameters = inspect.signature(function).parameters
    for option in given:
        if given[option] and option in parameters:
            raise ValueError(
                f"{option} is an option of call(), so the function's own would not get it. Rename that one."
            )
    key = {"idempotency_key": ""} if "idempotency_key" in parameters else {}
    code_paths.check_arguments(function, "keywords", **key | keywords)


def awaiting(row: Any) -> Stored:
    return {"type": ENDED, "key": row.job_ref, "model": row._meta.concrete_model._meta.label_lower, "pk": row.pk}
