"""The backend for `django.tasks`, and for the django-tasks package before Django 6.0."""

import re
from datetime import datetime
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from scheduled_actions import engine
from scheduled_actions.engine import CodeMissing, clock, code_paths, send_signal, storable
from scheduled_actions.tasks import arguments
from scheduled_actions.tasks.definition import Call, Task

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext
    from scheduled_actions.models import Execution

# A site that has moved to Django 6.0 may still import `task` from the package, which it then lists as an app.
PACKAGE = (
    "django_tasks" if "django_tasks" in settings.INSTALLED_APPS or not find_spec("django.tasks") else "django.tasks"
)
base, exceptions, signals = (import_module(f"{PACKAGE}.{name}") for name in ("base", "exceptions", "signals"))
BaseTaskBackend: Any = import_module(f"{PACKAGE}.backends.base").BaseTaskBackend
STATUSES = {"queued": "READY", "running": "RUNNING", "completed": "SUCCESSFUL"}  # Any other is FAILED.
_ERROR_CLASS = re.compile(r"^([\w.<>]+)(?::|$)", re.MULTILINE)


class Backend(BaseTaskBackend):
    """A result's id is its execution's."""

    supports_defer = supports_async_task = supports_get_result = supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        if unknown := self.options.keys() - {"retry", "timeout"}:
            raise ImproperlyConfigured(f'TASKS["{alias}"]["OPTIONS"] takes retry and timeout, not {min(unknown)}.')

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        execution = AdaptedTask(task).enqueue_call(base.normalize_json(args), base.normalize_json(kwargs))
        result = _result(task, execution)
        signals.task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Any:
        executions = apps.get_model("scheduled_actions.Execution").objects
        execution = executions.filter(pk=result_id).first() if re.fullmatch("[0-9]{1,18}", str(result_id)) else None
        if execution is None or "backend" not in (execution.task or {}):
            raise exceptions.TaskResultDoesNotExist(result_id)
        return _result(_task_of(execution), execution)


class Signaller:
    """Sends Django's signals. It is called as an `ExecutionListener` is, but no instance can choose it."""

    def on_start(self, context: "ExecutionContext") -> None:
        self._send(signals.task_started, context)

    def on_complete(self, context: "ExecutionContext") -> None:
        self._send(signals.task_finished, context)

    on_cancel = on_complete

    def on_retry(self, context: "ExecutionContext", error: BaseException) -> None:
        """Django has no signal for this."""

    def on_error(self, context: "ExecutionContext", error: BaseException) -> None:
        try:
            raise error
        except BaseException:  # Django's own receiver logs the exception that is being handled.
            self._send(signals.task_finished, context)

    def _send(self, signal: Any, context: "ExecutionContext") -> None:
        task = _task_of(context.execution)
        send_signal(signal, type(task.get_backend()), task_result=_result(task, context.execution))


class AdaptedTask(Task[..., Any]):
    """One of Django's tasks as one of ours. Its parameters are `args` and `kwargs`."""

    listeners = (Signaller,)

    def __init__(self, task: Any) -> None:
        backend = task.get_backend()
        options = backend.options if isinstance(backend, Backend) else {}
        # In Django the larger priority runs first.
        super().__init__(task.func, queue=task.queue_name, priority=-int(task.priority), **options)
        self._task = task

    def enqueue_call(self, args: list[Any], kwargs: dict[str, Any]) -> "Execution":
        task, now = self._task, clock.now()
        code_paths.check_arguments(task.func, "enqueue", *(["context"] if task.takes_context else []), *args, **kwargs)
        call = Call(storable.check_json(arguments.encode({"args": args, "kwargs": kwargs}, "arguments"), "arguments"))
        run_after = task.run_after
        if run_after:
            due = run_after if timezone.is_aware(run_after) else timezone.make_aware(run_after)
            self.delay_seconds = max(due.timestamp() - now.timestamp(), 0)
        details = {"enqueued_at": now.isoformat(), "run_after": run_after and run_after.isoformat()}
        return self._enqueue([call], backend=task.backend, **details)[0]

    def run(self, context: "ExecutionContext", positional: int) -> Any:
        args, kwargs = context.parameters["args"], context.parameters["kwargs"]
        if self._task.takes_context:
            args = [base.TaskContext(task_result=_result(_task_of(context.execution), context.execution)), *args]
        return base.normalize_json(engine.call(self.function, *args, **kwargs))


def _task_of(execution: "Execution") -> Any:
    """Return Django's task, with the options that it was queued with."""
    task, details = code_paths.load_function(execution.action), execution.task or {}
    if not isinstance(task, base.Task):
        raise CodeMissing(f"{execution.action} is not a task: it has no @task.")
    run_after = details["run_after"] and datetime.fromisoformat(details["run_after"])
    return task.using(
        priority=-details["priority"], queue_name=details["queue"], run_after=run_after, backend=details["backend"]
    )


def _result(task: Any, execution: "Execution") -> Any:
    status = base.TaskResultStatus(STATUSES.get(execution.status, "FAILED"))
    result = base.TaskResult(
        task=task,
        id=str(execution.pk),
        status=status,
        enqueued_at=datetime.fromisoformat((execution.task or {})["enqueued_at"]),
        started_at=execution.started_at,
        last_attempted_at=execution.started_at,
        finished_at=execution.ended_at,
        backend=task.backend,
        errors=[_error(execution)] if execution.error or status == "FAILED" else [],
        worker_ids=[f"try-{number + 1}" for number in range(execution.attempt)],
        **arguments.decode(execution.parameters),
    )
    object.__setattr__(result, "_return_value", execution.result)
    return result


def _error(execution: "Execution") -> Any:
    """Read an exception's class from its stored traceback. An execution that was cancelled has none."""
    named = _ERROR_CLASS.search(execution.error) if execution.status != "cancelled" else None
    path = named[1] if named else "scheduled_actions.ExecutionFailed"
    return base.TaskError(
        exception_class_path=path if "." in path else f"builtins.{path}",
        traceback=execution.error or f"{execution} ended as {execution.status}.",
    )
