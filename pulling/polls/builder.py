"""The fluent description of a poll."""

import copy
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Self

from django.apps import apps

from pulling.request import Request
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Retry, code_paths, storable

if TYPE_CHECKING:
    from pulling.models import PollState

Function = Callable[..., Any]
PRESET: dict[int, Duration] = {10: 15, 30: 30, 31: 120}
MOST_DELAYS = 1000


class Poll:
    """Each method returns a new `Poll`, so a half-built one can be shared. `execute` checks it all and starts it."""

    def __init__(self, source: Function | Request, /, **keywords: Any) -> None:
        self._steps: dict[str, tuple[Any, dict[str, Any]]] = {"source": (source, keywords)}
        self._delays: dict[int, Duration] = {}
        self._timeout: Duration | None = 86_400
        self._step_timeout: Duration = 600
        self._max_errors: int | None = None
        self._retry = Retry(times=3, delay=5)

    def until_true(self, condition: Function, /, **keywords: Any) -> Self:
        """Stop when `condition(result, **keywords)` is true."""
        return self._with(_steps=self._steps | {"until_true": (condition, keywords)})

    def then(self, callback: Function, /, **keywords: Any) -> Self:
        """Call `callback(result, **keywords)` in the transaction that records the success."""
        return self._with(_steps=self._steps | {"then": (callback, keywords)})

    def on_failure(self, callback: Function, /, **keywords: Any) -> Self:
        """Call `callback(state, **keywords)` if the poll times out or fails."""
        return self._with(_steps=self._steps | {"on_failure": (callback, keywords)})

    def incremental_delays_preset(self) -> Self:
        """Wait 15 s after polls 1 to 10, 30 s after polls 11 to 30, and 120 s from then on."""
        return self._with(_delays=PRESET)

    def static_delay(self, delay: Duration) -> Self:
        return self._with(_delays={1: delay})

    def add_delay(self, until_iteration: int, delay: Duration) -> Self:
        """Wait this long after each poll up to that one. The last delay holds from then on."""
        return self._with(
            _delays=self._delays | {storable.check_integer(until_iteration, "until_iteration", least=1): delay}
        )

    def timeout(self, timeout: Duration | None) -> Self:
        """Give up this long after the start; with -1 or None, never. There is always one poll."""
        return self._with(_timeout=None if timeout == -1 else timeout)

    def step_timeout(self, timeout: Duration) -> Self:
        """Stop any one call of the poll's functions after this long: ten minutes by default."""
        return self._with(_step_timeout=timeout)

    def max_errors(self, count: int) -> Self:
        """Fail after this many errors in a row. By default an error is only a miss."""
        return self._with(_max_errors=storable.check_integer(count, "max_errors", least=1))

    def retry(self, rule: Retry) -> Self:
        """Set how a `then` callback that raises is tried again: by default three times, from 5 s apart."""
        if not isinstance(rule, Retry):
            raise ValueError(f"retry must be a Retry, not {rule!r:.60}.")
        return self._with(_retry=rule)

    def execute(self, *, id: str | int | None = None) -> "PollState":
        """Start polling, in the caller's transaction. While a poll with this `id` is going, return that one."""
        if "until_true" not in self._steps:
            raise ValueError("A poll needs a condition: call until_true().")
        if not 0 < len(self._delays) <= MOST_DELAYS:
            raise ValueError("A poll needs a delay: call static_delay(), add_delay() or incremental_delays_preset().")
        plan = {name: _stored(name, *step) for name, step in self._steps.items()} | {
            "delays": [
                [until, to_seconds(delay, "delay", allow_zero=False)] for until, delay in sorted(self._delays.items())
            ],
            "step_timeout": to_seconds(self._step_timeout, "step_timeout", allow_zero=False),
            "max_errors": self._max_errors,
            "retry": self._retry.to_json(),
        }
        timeout = None if self._timeout is None else to_seconds(self._timeout, "timeout")
        key = None if id is None else storable.check_name(id, "id")
        state: PollState = apps.get_model("pulling.PollState").objects.start(plan, timeout, key)
        return state

    def _with(self, **changes: Any) -> Self:
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed


def _stored(name: str, code: Any, keywords: dict[str, Any]) -> dict[str, Any]:
    if name == "source" and isinstance(code, Request):
        if code.feed is None or keywords:
            raise ValueError("To poll a request, make it with YourFeed.request(...), and give Poll no keywords.")
        request = code.feed.with_account(code)
        account = {} if request.account is None else {"account": request.account}
        return {"feed": code.feed.dotted_path, "request": request.stored(), **account}
    field = "The poll's function" if name == "source" else name
    stored = {
        "function": code_paths.function_path(code, field),
        "keywords": storable.check_json(keywords, f"{field}'s keywords"),
    }
    code_paths.check_arguments(code, field, *([] if name == "source" else ["result"]), **keywords)
    return stored
