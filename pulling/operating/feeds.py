"""Each feed's freshness and statistics."""

from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet

from pulling.feed import Feed, feeds
from pulling.models import Failure, FeedState, Statistics, Tally
from pulling.operating.failures import is_providers, is_throttling
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import clock

NEWS_FOR = timedelta(days=1)  # A failure that is older, and that nothing has been tried since, is no longer reported.


class FeedReport(NamedTuple):
    path: str
    feed: type[Feed] | None
    statistics: Statistics
    watched_since: datetime | None
    failure: Failure | None = None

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
        if is_throttling(self.failure):
            return "throttled"
        return "failing" if bad and (not good or bad > good) else "fresh" if good else "unused"

    @property
    def queue(self) -> str | None:
        return self.feed.provider.dotted_path if self.feed and self.feed.provider else None


def feed_reports() -> list[FeedReport]:
    totals = Tally.objects.statistics()
    watched = dict(FeedState.objects.values_list("feed", "watched_since"))
    paths = sorted({*feeds.choices, *totals})
    failures = Tally.objects.failures(totals)
    return [FeedReport(path, feeds.find(path), totals[path], watched.get(path), failures.get(path)) for path in paths]


def provider_failures() -> dict[str, Failure]:
    """Describe the providers whose latest try failed, whichever of their feeds it was for."""
    reports, found = [each for each in feed_reports() if each.queue], {}
    for name in {each.queue for each in reports if each.failure}:
        own = [each for each in reports if each.queue == name]
        good = max(filter(None, (each.statistics.last_success_at for each in own)), default=None)
        after = max(filter(None, (good, clock.now() - NEWS_FOR)))
        failing = sorted((at, each.failure) for each in own if each.failure and (at := each.statistics.last_failure_at))
        latest = [failure for at, failure in failing if at > after]
        if failure := Failure.joined(filter(is_providers, latest)) or Failure.joined(latest):
            found[str(name)] = failure._replace(since=max(failure.since, good or failure.since))
    return found


def of_feed(rows: QuerySet[Any], path: str, field: str = "feed") -> QuerySet[Any]:
    """Keep the rows of a feed, under any name that it has had."""
    return rows.filter(**{f"{field}__in": feeds.names(path)})
