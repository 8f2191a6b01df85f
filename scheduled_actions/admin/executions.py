from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.models.execution import REF
from scheduled_actions.operating import executions, verbs, words


def took(execution: Execution) -> str:
    return widgets.NOTHING if execution.duration is None else words.span(execution.duration.total_seconds())


def progress(execution: Execution) -> str:
    text = executions.progress_of(execution)
    if not (text and execution.progress_total):
        return text
    bar = '<progress value="{}" max="{}"></progress> <span class="pl-note">{}</span>'
    return format_html(bar, str(execution.progress_done), str(execution.progress_total), text)


def outcome(execution: Execution) -> str:
    return progress(execution) if execution.status == Execution.Status.RUNNING else widgets.cause(execution.error)


class ExecutionAdmin(OperatorAdmin):
    verbs = [verbs.CANCEL]
    job_ref = REF
    list_display = ["number", "of", "state", "due", "duration", "detail"]
    list_filter = [
        choice_filter("status", lambda: executions.STATUSES, executions.with_status),
        choice_filter(
            "instance", dict, lambda rows, pk: rows.filter(instance=ActionInstance.objects.filter(pk=pk).first() or 0)
        ),
    ]
    empty_text = "Each run of an action is listed here, from the moment it is queued."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*executions.HEAVY)

    def prepare(self, rows: Sequence[Any]) -> None:
        instances = ActionInstance.objects.only("name", "group").in_bulk({row.instance_id or 0 for row in rows})
        for row in rows:
            row.owner = instances.get(row.instance_id)  # A deleted instance's history outlives it a little.

    def identify(self, row: Any) -> str:
        self.prepare([row])
        return f"{row} of {row.owner or row.action}"

    @admin.display(description="Execution")
    def number(self, row: Execution) -> str:
        return f"#{row.pk}"

    @admin.display(description="Instance")
    def of(self, row: Any) -> str:
        return (
            widgets.link(self.url(ActionInstance, row.owner.pk), row.owner) if row.owner else widgets.code(row.action)
        )

    @admin.display(description="Status")
    def state(self, row: Execution) -> str:
        return widgets.pill(row.status)

    def due(self, row: Execution) -> str:
        return widgets.when(row.scheduled_for)

    @admin.display(description="Took")
    def duration(self, row: Execution) -> str:
        return took(row)

    def detail(self, row: Execution) -> str:
        return outcome(row)

    def is_live(self, row: Execution) -> bool:
        return row.status in Execution.LIVE

    def facts(self, row: Any) -> Facts:
        return {
            "Status": widgets.pill(row.status),
            "Waiting": self._waiting(row) if self.is_live(row) else None,
            "Progress": progress(row),
            "Instance": row.owner and self.of(row),
            "Action": row.action,
            "Started by": "its trigger" if row.triggered else "a call",
            "Due": widgets.exactly(row.scheduled_for),
            "Started": widgets.exactly(row.started_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": None if row.duration is None else took(row),
            "Try": row.attempt if row.attempt > 1 else None,
            "Missed before it": words.counted(row.missed, "slot") if row.missed else None,
        }

    def sections(self, request: HttpRequest, row: Execution) -> Facts:
        row.refresh_from_db(fields=executions.HEAVY)
        return {
            "Error": widgets.text_block(row.error),
            "Log": widgets.text_block(row.log),
            "Result": widgets.json_block(row.result),
            "Parameters": widgets.json_block(row.parameters),
        }

    def _waiting(self, row: Execution) -> str | None:
        if not (job := Job.objects.filter(ref=row.job_ref).defer("payload", "context").first()):
            return None
        if job.cancelled:
            return "to stop: it has been cancelled"
        if job.state == Job.State.READY:
            stranded = Job.objects.stranded().filter(pk=job.pk).exists()
            return "for a cluster that has its code" if stranded else f"for a worker of the queue {job.queue}"
        if job.wake_at:
            return f"for {'another try' if job.tries else 'its time'}, {words.relative(job.wake_at)}"
        return "for an earlier run to end" if job.state == Job.State.HELD else None
