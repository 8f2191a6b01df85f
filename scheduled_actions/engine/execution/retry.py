"""The one retry rule of all the apps."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

from logging_json import Logger
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine.code_paths import function_path, load_function
from scheduled_actions.engine.storable import check_integer

log = Logger(__name__)
LONGEST_BACKOFF = 3600.0


@dataclass(frozen=True, init=False)
class Retry:
    """Try again up to `times` times after the first, `delay` later, multiplying the wait by `factor` each time.

    A wait never grows past `max_delay`: an hour by default, or `delay` if that is longer. `jitter` is the fraction of
    each wait that may be taken off at random. `when(error)` says whether an error is worth another try; it may
    also be the exception classes that are.
    """

    times: int
    delay: float
    factor: float
    max_delay: float
    jitter: float
    when: Any

    def __init__(
        self,
        times: int = 3,
        delay: Duration = 1,
        factor: float = 2,
        max_delay: Duration | None = None,
        jitter: float = 0,
        when: Callable[[Any], bool] | type[BaseException] | tuple[type[BaseException], ...] | None = None,
    ) -> None:
        if not isinstance(factor, int | float) or not 1 <= factor <= 1000:
            raise ValueError(f"factor must be a number from 1 to 1000, not {factor!r}.")
        if not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
            raise ValueError(f"jitter must be a fraction from 0 to 1, not {jitter!r}.")
        if when is not None and not (callable(when) or _is_errors(when)):
            raise ValueError("when must be a function of the error, an exception class or a tuple of them.")
        first = to_seconds(delay, "delay")
        vars(self).update(
            times=check_integer(times, "times", least=0),
            delay=first,
            factor=float(factor),
            max_delay=max(first, LONGEST_BACKOFF) if max_delay is None else to_seconds(max_delay, "max_delay"),
            jitter=float(jitter),
            when=when,
        )

    def wait_after(self, failures: int) -> float:
        """Return the seconds to wait after this many failed tries."""
        growth = math.exp(700) if (failures - 1) * math.log(self.factor) > 700 else self.factor ** (failures - 1)
        return min(self.delay * growth, self.max_delay) * (1 - self.jitter * random.random())

    def next_wait(self, error: BaseException, failures: int, *, by_default: bool = True) -> float | None:
        """Return the seconds until the next try, or None if there is to be none."""
        if failures > self.times:
            return None
        try:
            wanted = (
                isinstance(error, self.when) if _is_errors(self.when) else self.when(error) if self.when else by_default
            )
        except Exception:
            log.exception("A retry rule's `when` raised, so there is no further try")
            return None
        return self.wait_after(failures) if wanted else None

    def to_json(self) -> dict[str, Any]:
        if isinstance(self.when, tuple):
            raise ValueError("retry's when is stored by name here, so give one class, not a tuple, or else a function.")
        return vars(self) | {"when": self.when and function_path(self.when, "retry's when")}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Retry":
        """Read a stored rule, ignoring keys that only newer code knows."""
        when: Any = load_function(stored["when"]) if stored.get("when") else None
        known = {field.name: stored[field.name] for field in fields(cls) if field.name in stored}
        return cls(**known | {"when": when})


def _is_errors(when: Any) -> bool:
    classes = when if isinstance(when, tuple) else (when,)
    return all(isinstance(each, type) and issubclass(each, BaseException) for each in classes)
