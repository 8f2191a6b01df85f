"""The class that a site's workflows extend."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, ClassVar

from scheduled_actions.durations import Duration
from scheduled_actions.engine import Awaitable, CodeMissing, Retry, code_paths
from scheduled_actions.options import DEFAULT
from workflows.pause import Pause, StepMethod

if TYPE_CHECKING:
    from workflows.models import WorkUnit

FIRST_STEP = "start"
works: code_paths.ClassIndex[type["Work"]] = code_paths.ClassIndex("workflow")


class Work:
    """Extend it as a dataclass: its fields are the stored state, and its methods the steps, beginning with `start`.

    A step runs in one transaction with its change of state. It returns a pause, or nothing to end the unit.
    """

    retry: ClassVar[Retry | None] = None  # For a step that raises.
    aliases: ClassVar[Sequence[str]] = ()  # Former dotted paths of the class.
    step_aliases: ClassVar[Mapping[str, str]] = {}  # Former names of steps, each with its present one.
    _dotted_path: ClassVar[str]  # As registered: `make_dataclass` changes a class's module afterwards.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in dir(cls):
            if not name.startswith("_") and inspect.iscoroutinefunction(getattr(cls, name, None)):
                raise ValueError(
                    f"{cls.__name__}.{name} is async, which a step cannot be: it runs in a transaction. "
                    "Pass an async function to self.call() instead."
                )
        if not isinstance(cls.retry, Retry | None):
            raise ValueError(f"retry of {cls.__name__} must be a Retry, not {cls.retry!r:.60}.")
        if not isinstance(cls.step_aliases, Mapping) or not all(
            inspect.isfunction(getattr(cls, str(name), None)) for name in cls.step_aliases.values()
        ):
            raise ValueError(f"step_aliases of {cls.__name__} must map former names to the names of its methods.")
        if (fields := vars(cls).get("__dataclass_fields__")) is not None:  # `slots=True` makes the class anew.
            for path, first in works.defined.items():
                if vars(first).get("__dataclass_fields__") is fields:
                    works.defined[path] = cls
                    return
        cls._dotted_path = code_paths.path_of(cls)
        works.add(cls._dotted_path, cls, vars(cls).get("aliases", ()))

    def start(self) -> Pause | None:
        raise NotImplementedError(f"{type(self).__name__} needs a start() method.")

    @property
    def work_unit(self) -> "WorkUnit":
        """The unit that this is the state of, with its `key` and `subject`."""
        try:
            unit: WorkUnit = copy.copy(vars(self)["_unit"])  # The engine's own must stay as it was read.
        except KeyError:
            raise AttributeError("work_unit is set in a step, and on unit.work.") from None
        return unit

    def pause_for(
        self,
        what: str | Enum | Awaitable,
        /,
        *,
        key: object = None,
        then: StepMethod,
        on_failure: StepMethod | None = None,
    ) -> Pause:
        """Wait for an event of this type and key, or for the end of an execution, poll, sync run, batch or unit."""
        return self._built(Pause(self).or_for(what, key=key, then=then, on_failure=on_failure))

    def sleep(self, duration: Duration, *, then: StepMethod) -> Pause:
        return self._built(Pause(self).or_after(duration, then=then))

    def call(
        self,
        function: Callable[..., Any],
        /,
        *,
        then: StepMethod,
        on_failure: StepMethod | None = None,
        retry: Retry | None = None,
        timeout: Duration | None = None,
        queue: str = DEFAULT,
        **keywords: Any,
    ) -> Pause:
        """Run a module-level function as an action, outside the transaction, and wait for its end.

        If it has a parameter named `idempotency_key`, it gets a text that is the same on every try. With no `retry`,
        it runs again only if it was lost with its worker.
        """
        return self._built(Pause(self)._call(function, keywords, (then, on_failure), retry, timeout, queue))

    def _built(self, pause: Pause) -> Pause:
        vars(self).setdefault("_pauses", []).append(pause)
        return pause


def find_step(path: str, step: str) -> tuple[type[Work], StepMethod]:
    """Return the class and the function that a stored row names, or raise `CodeMissing`."""
    cls = works.get(path)
    if (function := _step_of(cls, step)) is None:
        raise CodeMissing(f"{path} has no step named {step}. If it was renamed, add it to step_aliases.")
    return cls, function


def missing_steps(path: str, steps: Sequence[str]) -> list[str]:
    """Name the class, or else each `class.step`, that this process lacks."""
    if (cls := works.find(path)) is None:
        return [path]
    return [f"{path}.{step}" for step in steps if _step_of(cls, step) is None]


def _step_of(cls: type[Work], step: str) -> StepMethod | None:
    function = getattr(cls, cls.step_aliases.get(step, step), None)
    return function if inspect.isfunction(function) else None
