"""Executions as people read them, in ways that stay quick however long the history is."""

from collections.abc import Iterable
from typing import Any

from django.db.models import OuterRef, Q, QuerySet, Subquery

from scheduled_actions.engine.statements import on_postgresql
from scheduled_actions.models import ActionInstance, Execution, Job

HEAVY = ("parameters", "result", "log")
UNSUCCESSFUL = "unsuccessful"
STATUSES = {**dict(Execution.Status.choices), UNSUCCESSFUL: "Failed, timed out or lost"}


def latest(instances: Iterable[ActionInstance], count: int) -> dict[int, list[Execution]]:
    """Return each instance's latest executions, newest first, in two queries."""
    found: dict[int, list[Execution]] = {instance.pk: [] for instance in instances}
    # Given an equality, PostgreSQL may walk the primary key through every other instance's history; given a range,
    # MySQL reads the whole index for each instance.
    lookups = ("instance__gte", "instance__lte") if on_postgresql() else ("instance",)
    own = Execution.objects.filter(**dict.fromkeys(lookups, OuterRef("pk")))
    oldest = Subquery(own.order_by("-instance_id", "-pk").values("pk")[count - 1 : count])
    bounds = ActionInstance.objects.filter(pk__in=found).values_list("pk", oldest)
    if wanted := [Q(instance=pk, pk__gte=first or 0) for pk, first in bounds]:
        for execution in Execution.objects.filter(Q(*wanted, _connector=Q.OR)).defer(*HEAVY):
            found[execution.instance_id or 0].append(execution)
    return {pk: sorted(executions, key=lambda execution: -execution.pk) for pk, executions in found.items()}


def with_status(executions: Any, status: str) -> QuerySet[Any]:
    if status in Execution.LIVE:
        executions = executions.live_now([Job.State.READY, Job.State.RUNNING] if status == "running" else Job.State)
    return executions.filter(status__in=Execution.BAD if status == UNSUCCESSFUL else [status])


def last_failure(executions: Iterable[Execution]) -> Execution | None:
    return next((execution for execution in executions if execution.status in Execution.BAD), None)


def progress_of(execution: Execution) -> str:
    done, total = execution.progress_done, execution.progress_total
    if done is None:
        return ""
    return f"{done:,.10g} of {total:,.10g}" if total else f"{done:,.10g} done"
