"""Runs a failed execution again, as a new one."""

from django.db.transaction import atomic

from scheduled_actions.definitions import InstanceDisabled
from scheduled_actions.engine import CodeMissing
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.running import enqueuing
from scheduled_actions.running.tasks import enqueuing as task_enqueuing
from scheduled_actions.tasks import loading


def retry(execution: Execution) -> Execution | None:
    with atomic():
        rows = Execution.objects.filter(pk=execution.pk)
        if (failed := rows.defer("log", "result").locked().first()) is None:
            return None
        run_again = _of_task if failed.task else _of_instance
        new = run_again(failed) if failed.can_be_retried else None
        if new:
            rows.update(retried_as=new.pk)
    execution.retried_as = new.pk if new else failed.retried_as
    return new


def _of_instance(failed: Execution) -> Execution | None:
    instance = ActionInstance.objects.select_related("trigger").filter(pk=failed.instance_id or 0).first()
    if instance is None:
        return None
    if not instance.enabled:
        raise InstanceDisabled(f"{instance} is disabled; enable it to run it.")
    return enqueuing.execute_again(instance, failed.parameters, failed.scheduled_for)


def _of_task(failed: Execution) -> Execution:
    details = failed.task or {}
    try:
        task = loading.load(failed.action)
    except CodeMissing as error:
        raise ValueError(f"{failed} cannot be retried: {error}") from None
    task = task.using(queue=details["queue"], priority=details["priority"], key=details.get("key"))
    return task_enqueuing.enqueue(task, [task.call_with(failed.parameters)], details, failed.scheduled_for)[0]
