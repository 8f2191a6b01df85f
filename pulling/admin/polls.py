from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from pulling.admin.filters import AccountFilter, account_link
from pulling.models import PollState
from pulling.models.poll_state import LANE, REF
from pulling.operating import verbs, waiting
from pulling.operating.polls import shown_plan, shown_result
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.admin.time_filter import SINCE, time_filter
from scheduled_actions.engine import Ref
from scheduled_actions.operating import words


class PollAdmin(OperatorAdmin):
    verbs = [verbs.POLL_NOW, verbs.CANCEL_POLL]
    job_ref = Ref.prefix(REF)
    list_display = ["title", "state", "polls", "next_poll", "started", "detail"]
    list_filter = [
        choice_filter("status", lambda: dict(PollState.Status.choices)),
        time_filter("started", "started_at"),
        AccountFilter,
    ]
    search_fields = ["key", "name", "account"]
    search_help_text = "Part of the id given to execute(), of what is polled, or of an account."
    indexed_fields = ["key"]
    failures = {LANE: ({"status": PollState.Status.FAILED.value}, "failed polls")}
    empty_text = "What Poll(...).execute() starts is listed here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("plan", "result")

    def name_of(self, row: PollState) -> str:
        return f"Poll {row.key or f'#{row.pk}'} of {words.short(row.name)}"

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        return [SINCE, "status"]

    @admin.display(description="Poll")
    def title(self, row: PollState) -> str:
        note = " · ".join(filter(None, [row.key, row.account and f"account {row.account}"]))
        return widgets.noted(f"#{row.pk} {words.short(row.name)}", note)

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
            "Its requests wait for": waiting.hold_on(row.name, row.account) if self.is_live(row) else None,
            "Id": row.key,
            "Account": account_link(self, row.account),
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
