from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.text import Truncator

from pulling.admin.filters import by_feed, by_provider, priority_name
from pulling.models import QueuedPull
from pulling.operating import verbs
from pulling.operating.queue import STATES, order_for, state_of
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled


class QueuedPullAdmin(OperatorAdmin):
    verbs = [verbs.HASTEN, verbs.CANCEL_PULL]
    list_display = ["address", "stage", "urgency", "due"]
    list_filter = [
        choice_filter("state", titled(STATES), lambda rows, state: rows.filter(STATES[state])),
        by_provider,
        by_feed("code"),
    ]
    empty_text = "No pull is waiting or in flight."

    def get_ordering(self, request: HttpRequest) -> Any:
        return order_for(request.GET.get("state"))

    @admin.display(description="Request")
    def address(self, row: QueuedPull) -> str:
        return widgets.noted(Truncator(str(row)).chars(160), widgets.code(row.feed))

    @admin.display(description="State")
    def stage(self, row: QueuedPull) -> str:
        note = "cancelled" if row.cancelled else f"{row.tries:,} failed so far" if row.tries else ""
        return widgets.noted(widgets.pill(state_of(row)), note)

    @admin.display(description="Priority")
    def urgency(self, row: QueuedPull) -> str:
        return priority_name(row.priority)

    def due(self, row: QueuedPull) -> str:
        return widgets.when(row.due_at)

    def facts(self, row: QueuedPull) -> Facts:
        return {
            "State": self.stage(row),
            "Feed": row.feed,
            "Provider": row.queue,
            "Priority": self.urgency(row),
            "Due": widgets.exactly(row.due_at),
            "Expires": widgets.exactly(row.expires_at),
            "Throttled": f"{row.snoozes:,} times" if row.snoozes else None,
        }

    def sections(self, request: HttpRequest, row: QueuedPull) -> Facts:
        return {"Properties": widgets.json_block(row.request.properties)}
