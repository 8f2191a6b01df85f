"""`@task`, and the object that it makes of a function."""

import copy
import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from itertools import count, takewhile
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Never, ParamSpec, Self, TypedDict, TypeVar, Unpack, overload
from uuid import UUID

from asgiref.sync import sync_to_async

from scheduled_actions.definitions import Action, Concurrency
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Retry, code_paths, limits, storable
from scheduled_actions.options import DEFAULT, clean_concurrency, clean_queue
from scheduled_actions.tasks import arguments

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext
    from scheduled_actions.models import Execution

P = ParamSpec("P")
R = TypeVar("R")

defined: dict[str, "AnyTask"] = {}  # By dotted path. No other function can run as a task.


class TaskOptions(TypedDict, total=False):
    """What `@task` takes."""

    retry: Retry | None
    timeout: Duration | None
    queue: str | None
    priority: int
    rate: str | Sequence[str] | None


class Call(NamedTuple):
    """Arguments as they are stored: by name, of which the first few were given by position."""

    parameters: dict[str, Any]
    positional: int = 0


class Task(Generic[P, R]):
    """A function that can be queued. Calling it just runs it."""

    listeners: tuple[type, ...] = ()

    def __init__(self, function: Callable[P, R], **options: Unpack[TaskOptions]) -> None:
        if unknown := options.keys() - TaskOptions.__annotations__.keys():
            known = ", ".join(TaskOptions.__annotations__)
            raise ValueError(f"A task has no option {', '.join(sorted(unknown))}. It takes {known}.")
        if not getattr(function, "__qualname__", "").isidentifier() or isinstance(function, type | Task):
            raise ValueError(
                "@task goes on a module-level function, which a worker can import by name, and takes its options by "
                f"keyword (got {function!r:.100})."
            )
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise ValueError(f"{function.__name__} is a generator, so calling it would run none of its code.")
        functools.update_wrapper(self, function)
        self.function = function
        self.path = storable.check_name(code_paths.path_of(function), "A task's path", length=storable.PATH_LENGTH)
        self.retry, timeout = options.get("retry"), options.get("timeout")
        if not isinstance(self.retry, Retry | None):
            raise ValueError(f"retry must be a Retry, not {self.retry!r:.60}.")
        self.timeout = None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False)
        self.queue = clean_queue(options.get("queue") or DEFAULT)
        self.priority = storable.check_integer(options.get("priority", 0), "priority")
        self.limits = limits.parse(options.get("rate"))
        self.delay_seconds = 0.0
        self.key: str | None = None
        self.concurrency = Concurrency.QUEUE
        # The sender of its executions' signals. It has no `execute`, so no instance can be made of it.
        self.action_class = type(function.__name__, (Action,), {"__module__": function.__module__})
        self._signature = inspect.signature(function)
        by_position = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        self._positional = [each.name for each in self._signature.parameters.values() if each.kind in by_position]
        self._names_for = functools.lru_cache(self._name_arguments)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Task {self.path}>"

    def using(
        self,
        *,
        delay: Duration | None = None,
        priority: int | None = None,
        queue: str | None = None,
        key: str | int | UUID | None = None,
        concurrency: Concurrency | str | None = None,
        **unknown: Never,
    ) -> Self:
        """Return a copy that queues its runs in another way."""
        if unknown:
            known = "delay (a duration from now), priority, queue, key, concurrency"
            raise ValueError(f"using() has no option {', '.join(sorted(unknown))}. It takes {known}.")
        changed = copy.copy(self)
        if delay is not None:
            changed.delay_seconds = to_seconds(delay, "delay")
        if priority is not None:
            changed.priority = storable.check_integer(priority, "priority")
        if queue is not None:
            changed.queue = clean_queue(queue)
        if key is not None:
            if not isinstance(key, str | int | UUID):
                raise ValueError(f"key must be text, an integer or a UUID, not a {type(key).__name__}.")
            changed.key = storable.check_name(key, "key")
        if concurrency is not None:
            changed.concurrency = Concurrency(clean_concurrency(concurrency))
            if changed.key is None and changed.concurrency != Concurrency.ALLOW:
                raise ValueError("concurrency applies to the runs that share a key, so give a key= with it.")
        return changed

    def enqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Execution":
        """Queue a run, in the caller's transaction."""
        return self._enqueue([self._checked(args, kwargs)])[0]

    def enqueue_many(self, calls: Iterable[Sequence[Any] | dict[str, Any]]) -> list["Execution"]:
        """Queue a run for each tuple of arguments or dict of keywords: all of them, or none."""
        if isinstance(calls, str | bytes | dict) or not isinstance(calls, Iterable):
            raise ValueError(f"enqueue_many takes a list of calls, such as [(7,), (8,)], not {calls!r:.60}.")
        checked = []
        for each in calls:
            if not isinstance(each, tuple | list | dict):
                raise ValueError(f"Each call must be a tuple of arguments, such as (7,), or a dict, not {each!r:.60}.")
            checked.append(self._checked((), each) if isinstance(each, dict) else self._checked(each, {}))
        return self._enqueue(checked)

    async def aenqueue(self, /, *args: P.args, **kwargs: P.kwargs) -> "Execution":
        return await sync_to_async(lambda: self.enqueue(*args, **kwargs))()

    async def aenqueue_many(self, calls: Iterable[Sequence[Any] | dict[str, Any]]) -> list["Execution"]:
        return await sync_to_async(self.enqueue_many)(calls)

    def run(self, context: "ExecutionContext", positional: int) -> Any:
        """Call the function with an execution's arguments."""
        given = list(context.parameters.items())
        function: Callable[..., Any] = self.function
        return function(*(value for _, value in given[:positional]), **dict(given[positional:]))

    def call_with(self, stored: dict[str, Any]) -> Call:
        """Return the call that has these stored arguments. A database may have changed their order."""
        names: list[str] = []
        for index in count():
            candidates = [f"*{index}", *self._positional[index : index + 1]]
            if not (found := [name for name in candidates if name in stored]):
                break
            names.append(found[0])
        return Call({name: stored[name] for name in names} | stored, len(names))

    def _enqueue(self, calls: Sequence[Call], **details: Any) -> list["Execution"]:
        from scheduled_actions.running.tasks import enqueuing

        return enqueuing.enqueue(self, calls, details)

    def _checked(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        given = dict(zip(self._names_for(len(args), *kwargs), args, strict=True)) | kwargs
        stored = {name: arguments.encode(value, name) for name, value in given.items()}
        return Call(storable.check_json(stored, "arguments"), len(args))

    def _name_arguments(self, positional: int, *keywords: str) -> list[str]:
        """Check that the function takes so many arguments and these keywords, and return names for the former."""
        try:
            self._signature.bind(*range(positional), **dict.fromkeys(keywords))
        except TypeError as error:
            raise ValueError(f"{self.path} cannot be called so: {error}.") from None
        # One that has no name of its own, or whose name a keyword has taken, is stored under its position.
        names = list(takewhile(lambda name: name not in keywords, self._positional[:positional]))
        return names + [f"*{index}" for index in range(len(names), positional)]


AnyTask = Task[..., Any]


@overload
def task(function: Callable[P, R], /, **options: Unpack[TaskOptions]) -> Task[P, R]: ...
@overload
def task(**options: Unpack[TaskOptions]) -> Callable[[Callable[P, R]], Task[P, R]]: ...
def task(function: Any = None, /, **options: Unpack[TaskOptions]) -> Any:
    """Let a module-level function be queued, with `enqueue`."""

    def decorate(target: Any) -> AnyTask:
        made = Task(target, **options)
        if made.path in defined and defined[made.path].function is target:
            raise ValueError(f"{made.path} is a task already. For other options, call its using().")
        defined[made.path] = made
        return made

    return decorate if function is None else decorate(function)
