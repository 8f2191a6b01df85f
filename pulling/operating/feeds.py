"""Each feed's freshness and statistics."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import QuerySet

from pulling.feed import Feed, feeds
from pulling.models import FeedState, Pull, Statistics, Tally
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import clock

LOOK_BACK = 500


class FeedReport(NamedTuple):
    path: str
    feed: type[Feed] | None
    statistics: Statistics
    watched_since: datetime | None

    @property
    def stale_after(self) -> float | None:
        return to_seconds(self.feed.stale_after, "stale_after") if self.feed and self.feed.stale_after else None

    @property
    def fresh_at(self) -> datetime | None:
        return max(filter(None, (self.statistics.last_success_at, self.watched_since)), default=None)

    @property
    def stale(self) -> bool:
        """Judged here, since the dispatcher that marks feeds as stale may be what has stopped."""
        limit = self.stale_after
        return bool(limit and self.fresh_at and self.fresh_at.timestamp() + limit <= clock.time())

    @property
    def state(self) -> str:
        good, bad = self.statistics.last_success_at, self.statistics.last_failure_at
        if not self.feed:
            return "removed"
        if self.stale:
            return "stale"
        return "failing" if bad and (not good or bad > good) else "fresh" if good else "unused"

    @property
    def queue(self) -> str | None:
        return self.feed.provider.dotted_path if self.feed and self.feed.provider else None


def feed_reports() -> list[FeedReport]:
    totals = Tally.objects.statistics()
    watched = dict(FeedState.objects.values_list("feed", "watched_since"))
    paths = sorted({*feeds.choices, *totals})
    return [FeedReport(path, feeds.find(path), totals[path], watched.get(path)) for path in paths]


def last_errors() -> dict[str, str]:
    """Return the latest error of each feed that is among the latest failures."""
    failures: Any = Pull.objects.filter(status=Pull.Status.FAILED).order_by("-ended_at")[:LOOK_BACK]
    newest = dict(reversed(failures.values_list("feed", "pk")))
    return dict(Pull.objects.filter(pk__in=[0, *newest.values()]).values_list("feed", "error"))


def of_feed(rows: QuerySet[Any], path: str, field: str = "feed") -> QuerySet[Any]:
    """Keep the rows of a feed, under any name that it has had."""
    return rows.filter(**{f"{field}__in": feeds.names(path)})
