from typing import Any

from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.html import format_html

from pulling.models import FeedState, Pull, QueuedPull, ScheduledPull
from pulling.operating.feeds import FeedReport, feed_reports
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import OperatorAdmin
from scheduled_actions.operating import words

HEADINGS = ["Feed", "State", "Last good", "Last failure", "Succeeded", "Failed", "Retries", "Throttled", "Merged", ""]
WORST_FIRST = ["stale", "failing", "fresh", "unused", "removed"]


class FeedAdmin(OperatorAdmin):
    """Lists every feed in the code, whether or not it has a row."""

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return HttpResponseRedirect(str(self.url(FeedState)))

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        feeds = sorted(feed_reports(), key=lambda feed: WORST_FIRST.index(feed.state))
        context = {"title": "Feeds", "table": widgets.table(HEADINGS, map(self._row, feeds))}
        return self.page(request, "paceline/feeds.html", context | (extra_context or {}))

    def _row(self, feed: FeedReport) -> list[object]:
        totals = feed.statistics
        limit = f"stale after {words.span(feed.stale_after)}" if feed.stale_after else ""
        return [
            widgets.noted(
                widgets.link(self.url(Pull, feed=feed.path), widgets.code(feed.path)), widgets.code(feed.queue or "")
            ),
            widgets.pill(feed.state),
            widgets.noted(widgets.when(totals.last_success_at), limit),
            widgets.when(totals.last_failure_at),
            widgets.noted(f"{totals.succeeded:,}", f"{totals.not_modified:,} unchanged" if totals.not_modified else ""),
            widgets.link(
                (totals.failed and self.url(Pull, feed=feed.path, status="failed")) or None, f"{totals.failed:,}"
            ),
            *(f"{count:,}" for count in (totals.retries, totals.throttled, totals.duplicates)),
            format_html(
                "{} · {}",
                widgets.link(self.url(ScheduledPull, feed=feed.path), "Schedules"),
                widgets.link(self.url(QueuedPull, feed=feed.path), "Queue"),
            ),
        ]
