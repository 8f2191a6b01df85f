from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import Q, Value
from django.db.models.functions import Coalesce, Left, Length, NullIf, StrIndex
from django.http import HttpRequest
from django.utils.text import Truncator

from pulling.accounts import own_base_urls
from pulling.admin.filters import AccountFilter, account_link, by_feed, by_provider, owner, priority_name
from pulling.models import QueuedPull
from pulling.operating import failures, verbs, waiting
from pulling.operating.queue import STATES, failure_of, order_for, state_of
from pulling.queues import provider_in
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.admin.search import holds
from scheduled_actions.admin.time_filter import SINCE, time_filter
from scheduled_actions.operating import words

# A stored request is JSON that begins with its URL.
UP_TO_URL = Left("payload", Coalesce(NullIf(StrIndex("payload", Value('","')), 0), Length("payload")))


class QueuedPullAdmin(OperatorAdmin):
    verbs = [verbs.HASTEN, verbs.CANCEL_PULL]
    list_display = ["address", "stage", "urgency", "due", "detail"]
    list_filter = [
        choice_filter("state", titled(STATES), lambda rows, state: rows.filter(STATES[state])),
        by_provider(lambda rows, path: rows.of_provider(path)),
        by_feed("code"),
        time_filter("due", "due_at"),
        AccountFilter,
    ]
    search_fields = ["code", "queue"]
    search_help_text = "Part of a path and its query, a feed or an account."
    empty_text = "No pull is waiting or in flight."

    def get_ordering(self, request: HttpRequest) -> Any:
        return order_for(request.GET.get("state"))

    def matches(self, word: str) -> Q:
        return holds(word, UP_TO_URL, *self.search_fields)

    def shown_text(self, row: QueuedPull) -> str:
        return f"{row.url} {row.code} {row.queue}"

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        if (state := request.GET.get("state")) == "ready":  # A scan would lose the order of sending.
            return [SINCE]
        return [SINCE, "provider", "feed", "account", *(["state"] if state in ("retrying", "delayed") else [])]

    def prepare(self, rows: Sequence[Any]) -> None:
        base_urls = own_base_urls(row.queue for row in rows)
        for row in rows:
            row.account_base_url = base_urls.get(row.queue, "")
        waiting.note_waits(rows)

    @admin.display(description="Request")
    def address(self, row: QueuedPull) -> str:
        return widgets.noted(Truncator(str(row)).chars(160), owner(row.feed, row.account))

    @admin.display(description="State")
    def stage(self, row: QueuedPull) -> str:
        note = "cancelled" if row.cancelled else f"{row.tries:,} failed so far" if row.tries else ""
        return widgets.noted(widgets.pill(state_of(row)), note)

    @admin.display(description="Priority")
    def urgency(self, row: QueuedPull) -> str:
        return priority_name(row.priority)

    def due(self, row: QueuedPull) -> str:
        return widgets.when(row.due_at)

    def detail(self, row: Any) -> str:
        waits = f"Waits for {row.waits_for}" if row.waits_for else ""
        return widgets.lines(map(widgets.cause, filter(None, [waits, failures.in_words(failure_of(row))])))

    def facts(self, row: Any) -> Facts:
        return {
            "State": self.stage(row),
            "Waits for": row.waits_for,
            "Failing since": widgets.exactly(row.failing_since),
            "Feed": row.feed,
            "Provider": provider_in(row.queue),
            "Account": account_link(self, row.account),
            "Cost": row.request.cost if row.request.cost > 1 else None,
            "Priority": self.urgency(row),
            "Due": widgets.exactly(row.due_at),
            "Expires": widgets.exactly(row.expires_at),
            "Throttled": words.counted(row.snoozes, "time") if row.snoozes else None,
        }

    def sections(self, request: HttpRequest, row: QueuedPull) -> Facts:
        return {
            "Error of its latest try": widgets.text_block(row.error or ""),
            "Properties": widgets.json_block(row.request.properties),
        }
