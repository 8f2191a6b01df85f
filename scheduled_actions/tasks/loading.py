"""Finds the task that a row names."""

import sys
from typing import Any

from scheduled_actions.engine import CodeMissing, code_paths
from scheduled_actions.tasks.definition import AnyTask, defined


def load(path: str) -> AnyTask:
    """Return the task with this dotted path, or raise `CodeMissing`: also for a function that was not decorated."""
    if path not in defined:
        module, _, name = path.rpartition(".")
        found = code_paths.load_function(f"{module}:{name}")
        if path not in defined:
            return _of_django(found, path)
    return defined[path]


def _of_django(found: Any, path: str) -> AnyTask:
    packages = [sys.modules[name] for name in ("django.tasks.base", "django_tasks.base") if name in sys.modules]
    if not isinstance(found, tuple(package.Task for package in packages)):
        raise CodeMissing(f"{path} is not a task: it has no @task.")
    from scheduled_actions.tasks.backend import AdaptedTask  # It needs one of those packages.

    return AdaptedTask(found)
