"""Finds the code that an execution's job names."""

from typing import Any, NamedTuple

from scheduled_actions.definitions import ExecutionListener, actions, listeners
from scheduled_actions.engine import CodeMissing, code_paths
from scheduled_actions.jobs import FUNCTION, TASK
from scheduled_actions.tasks import loading
from scheduled_actions.tasks.definition import AnyTask


class Code(NamedTuple):
    action: Any  # An `Action` subclass, or a plain function.
    listeners: list[type]
    task: AnyTask | None = None


def resolve(code: str) -> Code:
    """Find all the code that a job names, or raise `CodeMissing`."""
    if code.startswith(TASK):
        return resolve_task(code)
    first, *others = code.split(code_paths.AND)
    found = [_function(path) or listeners.get(path) for path in others]
    return Code(
        _function(first) or actions.get(first),
        [each for each in found if isinstance(each, type) and issubclass(each, ExecutionListener)],
    )


def resolve_task(code: str) -> Code:
    if not code.startswith(TASK):
        raise CodeMissing(f"{code} is not a task.")
    task = loading.load(code.removeprefix(TASK))
    return Code(task.action_class, list(task.listeners), task)


def _function(path: str) -> Any:
    return code_paths.load_function(path.removeprefix(FUNCTION)) if path.startswith(FUNCTION) else None
