"""Carry the context from `async_task` into the django-q2 worker that runs the task."""

from contextvars import ContextVar
from typing import Any

from django.dispatch import receiver
from django_q.signals import post_execute_in_worker, pre_enqueue, pre_execute

from .context import dump_context, job_context

# A stack, because a task can run another with `sync=True`. Not kept on the task, which is pickled afterwards.
_running: ContextVar[tuple[job_context, ...]] = ContextVar("logging_json_tasks", default=())


@receiver(pre_enqueue)
def _attach_context(task: dict[str, Any], **_: Any) -> None:
    if dumped := dump_context():
        task["log_context"] = dumped


@receiver(pre_execute)
def _enter_context(task: dict[str, Any], **_: Any) -> None:
    context = job_context(task.get("log_context"), task_id=task.get("id"), task_name=task.get("name"))
    context.__enter__()
    _running.set((*_running.get(), context))


@receiver(post_execute_in_worker)
def _leave_context(**_: Any) -> None:
    if running := _running.get():
        _running.set(running[:-1])
        running[-1].__exit__(None, None, None)
