"""Watches feeds, providers, schedules and polls."""

from collections.abc import Iterator
from datetime import datetime
from functools import cached_property
from typing import Any

from django.db.models import Count, Q

from pulling.feed import feeds
from pulling.models import FeedState, PollState, ProviderState, Pull, QueuedPull, ScheduledPull
from pulling.models.poll_state import FEED
from pulling.models.poll_state import LANE as POLL_LANE
from pulling.models.tally import COUNTS
from pulling.operating import schedules
from pulling.operating.feeds import FeedReport, feed_reports, last_errors
from pulling.operating.providers import Usage
from pulling.provider import providers
from pulling.queueing import LANE
from scheduled_actions.engine.code import AND, load_function
from scheduled_actions.engine.errors import CodeMissing
from scheduled_actions.models import Job
from scheduled_actions.monitoring.engine import overdue, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import words


class PullingMonitor(Monitor):
    @cached_property
    def feeds(self) -> list[FeedReport]:
        return feed_reports()

    @cached_property
    def usages(self) -> dict[str, Usage]:
        """Those of the providers, and of the origins that are closed."""
        wanted = Q(name__in=providers.defined) | Q(enabled=False) | Q(paused_until__gt=self.report.now)
        return {state.name: Usage(state) for state in ProviderState.objects.filter(wanted).order_by("name")}

    @cached_property
    def last_ends(self) -> dict[str, datetime]:
        """When a pull of each provider last ended."""
        ends = [
            (moment, feed.queue)
            for feed in self.feeds
            for moment in (feed.statistics.last_success_at, feed.statistics.last_failure_at)
            if moment and feed.queue
        ]
        return {queue: moment for moment, queue in sorted(ends)}

    def problems(self) -> Iterator[Problem]:
        yield from self._feeds()
        closed = [self._closed(usage) for usage in self.usages.values() if usage.closure()]
        yield from and_more(closed[:MOST_OF_A_KIND], len(closed), "providers are closed", ProviderState)
        broken = ScheduledPull.objects.filter(schedules.STATES["broken"], enabled=True).defer("tickets")
        shown = [
            Problem(
                "broken_schedule",
                f"The schedule {row} of {words.short(row.feed)} is broken",
                words.summary(row.problem or row.error),
                model=ScheduledPull,
                pk=row.pk,
            )
            for row in broken.order_by("pk")[:MOST_OF_A_KIND]
        ]
        yield from and_more(
            shown, broken.count() if shown else 0, "schedules are broken", ScheduledPull, state="broken"
        )

    def _closed(self, usage: Usage) -> Problem:
        state = usage.row
        title = f"{words.short(state.name)} is {'paused' if state.enabled else 'disabled'}"
        return Problem("closed_provider", title, usage.closure() or "", model=ProviderState, pk=state.pk)

    def _feeds(self) -> Iterator[Problem]:
        errors = last_errors()
        for state in ("stale", "failing"):
            found = [feed for feed in self.feeds if feed.state == state and self._matters(feed)]
            shown = [self._feed(feed, errors.get(feed.path, "")) for feed in found[:MOST_OF_A_KIND]]
            yield from and_more(shown, len(found), f"feeds are {state}", FeedState)

    def _matters(self, feed: FeedReport) -> bool:
        """A feed whose last pull failed long ago, and which has not been pulled since, is no news."""
        failed_at = feed.statistics.last_failure_at
        return feed.stale or bool(failed_at and (self.report.now - failed_at).days < 1)

    def _feed(self, feed: FeedReport, error: str) -> Problem:
        good, bad = feed.statistics.last_success_at, feed.statistics.last_failure_at
        last = f"its last good response was {words.since(good)} ago" if good else "it has had no good response"
        title, kind = f"{words.short(feed.path)} is {feed.state}: {last}", f"{feed.state}_feed"
        usage = self.usages.get(feed.queue or "")
        if usage and (usage.closure() or usage.spent_quota()):
            cause = f"{words.short(usage.row.name)} is closed. {usage.closure() or usage.restraint(0, None)}"
            return Problem(kind, title, cause, model=ProviderState, pk=usage.row.pk)
        if bad and not (good and good > bad) and (self.report.live or not feed.stale):
            cause = words.summary(error) or "Its last pull failed."
            return Problem(kind, title, cause, model=Pull, filters={"feed": feed.path, "status": "failed"})
        cause = "No pull of it has ended since: see whether any is scheduled, or is being retried."
        cause = cause if self.report.live else "There is no cluster to pull it."
        return Problem(kind, title, cause, model=QueuedPull, filters={"feed": feed.path})

    def explain(self, load: Load) -> Problem | None:
        if load.lane == POLL_LANE:
            return overdue(load, why_unserved(self.report.live), PollState, status="polling")
        if load.lane != LANE:
            return None
        provider = providers.find(load.queue)
        usage = self.usages.get(provider.dotted_path if provider else load.queue)
        if usage and (cause := usage.closure() or (self.report.live and self._restraint(usage, load))):
            waited = words.since(load.oldest or self.report.now)
            title = (
                f"{words.counted(load.ready, 'pull')} held back by {words.short(load.queue)}, the oldest for {waited}"
            )
            return Problem("backlog", title, str(cause), model=QueuedPull, filters={"provider": load.queue})
        return overdue(load, why_unserved(self.report.live), QueuedPull, provider=load.queue)

    def _restraint(self, usage: Usage, load: Load) -> str | None:
        if (resumed := usage.row.paused_until) and resumed > self.report.overdue_before:
            return f"Its pause ended {words.relative(resumed)}."
        return usage.restraint(load.running, self.last_ends.get(usage.row.name))

    def missing_code(self) -> Iterator[Missing]:
        stored: list[tuple[str, Any]] = [
            ("scheduled pulls", ScheduledPull.objects.values_list("feed")),
            ("queued pulls", QueuedPull.objects.values_list("code")),
        ]
        for what, rows in stored:
            yield from (
                Missing(what, path, count) for path, count in rows.annotate(Count("pk")) if not feeds.find(path)
            )
        polls = Job.objects.filter(state__in=list(Job.State), lane=POLL_LANE).values_list("code")
        for code, count in polls.annotate(Count("pk")):
            for path in code.split(AND):
                try:
                    feeds.get(path.removeprefix(FEED)) if path.startswith(FEED) else load_function(path)
                except CodeMissing:
                    yield Missing("polls", path.removeprefix(FEED), count)

    def metrics(self) -> Iterator[Metric]:
        known, usages = [feed for feed in self.feeds if feed.feed], self.usages.items()
        pulls: Any = {(feed.path, name): getattr(feed.statistics, name) for feed in known for name in COUNTS}
        stale: Any = {(feed.path,): feed.stale for feed in known if feed.stale_after}
        good: Any = {(feed.path,): at.timestamp() for feed in known if (at := feed.statistics.last_success_at)}
        quotas: dict[Any, Any] = {(name, use.limit): use for name, usage in usages for use in usage.quotas()}
        yield Metric("pulls", "A feed's lifetime statistics.", pulls, ("feed", "outcome"), counter=True)
        yield Metric("feed_stale", "1 while a feed is past its stale_after.", stale, ("feed",))
        yield Metric("feed_last_success_timestamp_seconds", "When a feed last had a good response.", good, ("feed",))
        yield Metric("provider_enabled", "0 while disabled.", {(n,): u.row.enabled for n, u in usages}, ("provider",))
        yield Metric("provider_paused", "1 while paused.", {(n,): u.row.paused for n, u in usages}, ("provider",))
        labels = ("provider", "limit")
        yield Metric(
            "provider_quota_used", "Requests within a quota's period.", {k: q.used for k, q in quotas.items()}, labels
        )
        yield Metric(
            "provider_quota_size", "Requests that a quota allows.", {k: q.of for k, q in quotas.items()}, labels
        )
        yield Metric("polls_going", "Polls that have not ended.", {(): PollState.objects.going().count()})
