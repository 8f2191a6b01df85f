from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from pulling.models import PollState
from pulling.models.poll_state import REF
from pulling.operating import verbs
from pulling.operating.polls import shown_plan, shown_result
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.operating import words


class PollAdmin(OperatorAdmin):
    verbs = [verbs.POLL_NOW, verbs.CANCEL_POLL]
    job_ref = REF
    list_display = ["title", "state", "polls", "next_poll", "started", "detail"]
    list_filter = [choice_filter("status", lambda: dict(PollState.Status.choices))]
    search_fields = ["key"]
    search_help_text = "The id given to execute()."
    empty_text = "What Poll(...).execute() starts is listed here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("plan", "result")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        return queryset.filter(key=search_term.strip()) if search_term else queryset, False

    @admin.display(description="Poll")
    def title(self, row: PollState) -> str:
        return widgets.noted(f"#{row.pk} {words.short(row.name)}", row.key)

    @admin.display(description="Status")
    def state(self, row: PollState) -> str:
        return widgets.noted(widgets.pill(row.status), row.get_stage_display() if self.is_live(row) else "")

    def polls(self, row: PollState) -> str:
        return f"{row.iteration:,}"

    def next_poll(self, row: PollState) -> str:
        return widgets.when(row.next_poll_at if self.is_live(row) else None)

    def started(self, row: PollState) -> str:
        return widgets.when(row.started_at)

    def detail(self, row: PollState) -> str:
        return widgets.cause(row.error)

    def is_live(self, row: PollState) -> bool:
        return row.status == PollState.Status.POLLING

    def facts(self, row: PollState) -> Facts:
        return {
            "Status": self.state(row),
            "Id": row.key,
            "Polls so far": self.polls(row),
            "Errors in a row": row.errors or None,
            "Started": widgets.exactly(row.started_at),
            "Next poll": widgets.exactly(row.next_poll_at) if self.is_live(row) else None,
            "Times out": widgets.exactly(row.timeout_at) if self.is_live(row) else None,
            "Ended": widgets.exactly(row.ended_at),
        }

    def sections(self, request: HttpRequest, row: PollState) -> Facts:
        return {
            "Error": widgets.text_block(row.error),
            "Result": widgets.json_block(shown_result(row)),
            "Plan": widgets.json_block(shown_plan(row)),
        }
