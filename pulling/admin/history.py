from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.template.defaultfilters import filesizeformat
from django.utils.text import Truncator

from pulling.admin.filters import by_feed
from pulling.models import Pull
from pulling.operating import verbs
from pulling.operating.history import order_for
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.operating import words


class PullAdmin(OperatorAdmin):
    verbs = [verbs.RETRY]
    list_display = ["address", "outcome", "ended", "took", "detail"]
    list_filter = [choice_filter("status", lambda: dict(Pull.Status.choices)), by_feed()]
    empty_text = "Each pull is listed here once it has ended."

    def get_ordering(self, request: HttpRequest) -> Any:
        return order_for(request.GET.get("status"), request.GET.get("feed"))

    @admin.display(description="Request")
    def address(self, row: Pull) -> str:
        return widgets.noted(Truncator(str(row)).chars(160), widgets.code(row.feed))

    @admin.display(description="Status")
    def outcome(self, row: Pull) -> str:
        return widgets.noted(widgets.pill(row.status), f"HTTP {row.http_status}" if row.http_status else "")

    def ended(self, row: Pull) -> str:
        return widgets.when(row.ended_at)

    def took(self, row: Pull) -> str:
        return widgets.NOTHING if row.elapsed is None else words.span(row.elapsed)

    def detail(self, row: Pull) -> str:
        return widgets.cause(row.error)

    def is_live(self, row: Pull) -> bool:
        return False

    def facts(self, row: Pull) -> Facts:
        return {
            "Status": self.outcome(row),
            "Feed": widgets.link(self.url(Pull, feed=row.feed), row.feed),
            "Due": widgets.exactly(row.due_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": self.took(row),
            "Size": None if row.size is None else filesizeformat(row.size),
            "Tries": f"{row.tries:,}",
            "Merged twins": row.duplicates or None,
        }

    def sections(self, request: HttpRequest, row: Pull) -> Facts:
        return {"Error": widgets.text_block(row.error)}
