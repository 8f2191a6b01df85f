from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet
from django.db.models.fields.json import KT
from django.db.models.functions import Coalesce
from django.http import HttpRequest
from django.utils.html import format_html

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.admin.search import holds, number_in
from scheduled_actions.admin.time_filter import SINCE, time_filter
from scheduled_actions.engine import Ref
from scheduled_actions.jobs import EXECUTION_LANES, LANE, REF_KIND, TASK_LANE
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.operating import executions, verbs, words
from scheduled_actions.operating.waiting import awaited_by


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
    verbs = [verbs.CANCEL, verbs.RETRY]
    job_ref = Ref.prefix(REF_KIND)
    list_display = ["number", "of", "state", "due", "duration", "detail"]
    list_filter = [
        choice_filter("status", lambda: executions.STATUSES, executions.with_status),
        choice_filter("kind", titled(executions.KINDS), lambda rows, kind: rows.filter(executions.KINDS[kind])),
        choice_filter(
            "instance", dict, lambda rows, pk: rows.filter(instance=ActionInstance.objects.filter(pk=pk).first() or 0)
        ),
        time_filter("ended or due", Coalesce("ended_at", "scheduled_for")),
    ]
    search_fields = ["action"]
    search_help_text = "Its number, or part of the name of its instance, action or task, or of a task's key."
    separator = r"[\s/]+"
    failures = dict.fromkeys(EXECUTION_LANES, ({"status": executions.UNSUCCESSFUL}, "all failed executions")) | {
        LANE: ({"status": executions.UNSUCCESSFUL, "kind": "action"}, ""),
        TASK_LANE: ({"status": executions.UNSUCCESSFUL, "kind": "task"}, ""),
    }
    empty_text = "Each run of an action or a task is listed here, from the moment it is queued."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer(*executions.HEAVY)

    def matches(self, word: str) -> Q:
        instances = ActionInstance.objects.filter(holds(word, "name", "group")).values("pk")
        found = holds(word, "action") | Q(instance__in=instances) | Q(holds(word, KT("task__key")), task__isnull=False)
        return found if (number := number_in(f"#{word}")) is None else found | Q(pk=number)

    def whole_matches(self, term: str, most: int) -> list[int]:
        return super().whole_matches(f"#{term.strip().removeprefix('#')}", most)

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        is_live = request.GET.get("status") in Execution.LIVE  # Their jobs find them.
        return [SINCE, "kind"] if is_live else [SINCE, "kind", "status"]

    def prepare(self, rows: Sequence[Any]) -> None:
        instances = ActionInstance.objects.only("name", "group").in_bulk({row.instance_id or 0 for row in rows})
        for row in rows:
            row.owner = instances.get(row.instance_id)  # A deleted instance's history outlives it a little.

    def name_of(self, row: Any) -> str:
        return f"{row} of {row.owner or row.action}"

    @admin.display(description="Execution")
    def number(self, row: Execution) -> str:
        return f"#{row.pk}"

    @admin.display(description="Instance or task")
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
        return (
            widgets.noted(outcome(row), format_html("Retried as {}", self._retry(row)))
            if row.retried_as
            else outcome(row)
        )

    def _retry(self, row: Execution) -> str:
        return widgets.link(self.url(Execution, row.retried_as), f"#{row.retried_as}")

    def is_live(self, row: Execution) -> bool:
        return row.status in Execution.LIVE

    def facts(self, row: Any) -> Facts:
        task = row.task or {}
        return {
            "Status": widgets.pill(row.status),
            "Waits for": awaited_by(row.job_ref) if self.is_live(row) else None,
            "Progress": progress(row),
            "Instance": row.owner and self.of(row),
            "Task" if row.task else "Action": row.action,
            "Queue": task.get("queue"),
            "Priority": task.get("priority") or None,
            "Key": task.get("key"),
            "Started by": "its trigger" if row.triggered else "a call",
            "Due": widgets.exactly(row.scheduled_for),
            "Started": widgets.exactly(row.started_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": None if row.duration is None else took(row),
            "Try": row.attempt if row.attempt > 1 else None,
            "Retried as": row.retried_as and self._retry(row),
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
