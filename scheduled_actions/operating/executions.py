"""Executions as people read them, in ways that stay quick however long the history is."""

from collections.abc import Iterable
from typing import Any

from django.db.models import F, OuterRef, Q, QuerySet, Subquery
from django.db.models.lookups import Exact

from scheduled_actions.engine import db
from scheduled_actions.models import ActionInstance, Execution, Job

HEAVY = ("parameters", "result", "log")
SAMPLE = 10_000
UNSUCCESSFUL = "unsuccessful"
KINDS = {"action": Q(task__isnull=True), "task": Q(task__isnull=False)}
STATUSES = {**dict(Execution.Status.choices), UNSUCCESSFUL: "Failed, timed out or lost"}


def latest(instances: Iterable[ActionInstance], count: int) -> dict[int, list[Execution]]:
    """Return each instance's latest executions, newest first, in two queries."""
    found: dict[int, list[Execution]] = {instance.pk: [] for instance in instances}
    own = Execution.objects.filter(db.backend().equal_by_index("instance", OuterRef("pk")))
    oldest = Subquery(own.order_by("-instance_id", "-pk").values("pk")[count - 1 : count])
    bounds = ActionInstance.objects.filter(pk__in=found).values_list("pk", oldest)
    if wanted := [Q(instance=pk, pk__gte=first or 0) for pk, first in bounds]:
        for execution in Execution.objects.filter(Q(*wanted, _connector=Q.OR)).defer(*HEAVY):
            found[execution.instance_id or 0].append(execution)
    return {pk: sorted(executions, key=lambda execution: -execution.pk) for pk, executions in found.items()}


def with_status(executions: Any, status: str | None) -> QuerySet[Any]:
    if not status:
        return executions
    if status in Execution.LIVE:
        executions = executions.live_now([Job.State.READY, Job.State.RUNNING] if status == "running" else Job.State)
    return executions.filter(status__in=Execution.BAD if status == UNSUCCESSFUL else [status])


def of_instance(instance: ActionInstance, status: str | None) -> QuerySet[Any]:
    """No index has the status. To seek it in much of the table, MariaDB is quicker without the index by instance."""
    rows: Any = instance.executions.all()
    if status and status not in Execution.LIVE and _are_much_of_the_table(rows):
        rows = Execution.objects.filter(Exact(F("instance_id") + 0, instance.pk))
    return with_status(rows, status)


def _are_much_of_the_table(executions: QuerySet[Any]) -> bool:
    """Judge by their share of the keys in the middle of the table."""
    keys = Execution.objects.values_list("pk", flat=True)
    middle = ((keys.order_by("pk").first() or 0) + (keys.order_by("-pk").first() or 0)) // 2
    return executions.filter(pk__range=(middle, middle + SAMPLE)).count() > SAMPLE / 2


def last_failure(executions: Iterable[Execution]) -> Execution | None:
    return next((execution for execution in executions if execution.status in Execution.BAD), None)


def progress_of(execution: Execution) -> str:
    done, total = execution.progress_done, execution.progress_total
    if done is None:
        return ""
    return f"{done:,.10g} of {total:,.10g}" if total else f"{done:,.10g} done"
