from typing import Any

from django.http import HttpRequest
from django.utils.html import format_html

from pulling.admin import charts
from pulling.models import FeedState, Pull, QueuedPull, ScheduledPull
from pulling.operating import failures
from pulling.operating.feeds import FeedReport, feed_reports
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import ReportAdmin
from scheduled_actions.operating import words

HEADINGS = ["Feed", "State", "Last good", "Last failure", "Succeeded", "Failed", "Retries", "Throttled", "Merged", ""]
WORST_FIRST = ["stale", "failing", "throttled", "fresh", "unused", "removed"]


class FeedAdmin(ReportAdmin):
    """Lists every feed in the code, whether or not it has a row. `?feed=` shows one, with its charts."""

    body = "paceline/feeds.html"

    def report(self, request: HttpRequest) -> dict[str, Any]:
        feeds = sorted(feed_reports(), key=lambda feed: WORST_FIRST.index(feed.state))
        if not (chosen := [feed for feed in feeds if feed.path == request.GET.get("feed")]):
            return {"title": "Feeds", "table": widgets.table(HEADINGS, map(self._row, feeds))}
        path = chosen[0].path
        return {
            "title": path,
            "row": path,
            "table": widgets.table(HEADINGS, map(self._row, chosen)),
            "sections": charts.of_feed(self, request, path),
        }

    def _row(self, feed: FeedReport) -> list[object]:
        totals = feed.statistics
        limit = f"stale after {words.span(feed.stale_after)}" if feed.stale_after else ""
        return [
            widgets.noted(
                widgets.link(self.url(FeedState, feed=feed.path), widgets.code(feed.path)),
                widgets.lines([widgets.code(feed.queue or ""), failures.in_words(feed.failure)]),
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
                "{} · {} · {}",
                widgets.link(self.url(Pull, feed=feed.path), "Pulls"),
                widgets.link(self.url(ScheduledPull, feed=feed.path), "Schedules"),
                widgets.link(self.url(QueuedPull, feed=feed.path), "Queue"),
            ),
        ]
