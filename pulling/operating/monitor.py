"""Watches feeds, providers, accounts, schedules and polls."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.db.models import Count, Max, Min, Q

from pulling.feed import feeds
from pulling.models import AccountState, FeedState, ProviderState, QueuedPull, ScheduledPull, SyncRun
from pulling.models.poll_state import LANE as POLL_LANE
from pulling.models.sync_run import LANE as SYNC_LANE
from pulling.operating import accounts, blame, failures, loads, metrics, runs, schedules, waiting
from pulling.operating.backlogs import Backlogs
from pulling.operating.feeds import NEWS_FOR, FeedReport, feed_reports
from pulling.operating.providers import Usage
from pulling.polls.lane import code_needed
from pulling.provider import providers
from pulling.queues import ACCOUNT_LANE, LANES
from scheduled_actions.engine import CodeMissing, Ref
from scheduled_actions.models import Job, MissingCode
from scheduled_actions.monitoring.engine import lacking_code, rows_without_code, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import words


class PullingMonitor(Monitor):
    @cached_property
    def feeds(self) -> list[FeedReport]:
        return feed_reports()

    @cached_property
    def usages(self) -> dict[str, Usage]:
        """Those of the providers, and of the origins that are closed."""
        wanted = (
            Q(name__in=providers.defined)
            | Q(enabled=False)
            | Q(paused_until__gt=self.report.now)
            | Q(probe_at__isnull=False)
        )
        return {state.name: Usage(state) for state in ProviderState.objects.filter(wanted).order_by("name")}

    @cached_property
    def backlogs(self) -> Backlogs:
        return Backlogs(self.report, self.feeds, self.usages)

    @cached_property
    def account_counts(self) -> Counter[tuple[str, str]]:
        return accounts.count_by_status(AccountState.objects.all())

    def regroup(self, all_loads: list[Load]) -> list[Load]:
        return loads.by_provider(all_loads)

    def problems(self) -> Iterator[Problem]:
        yield from self._feeds()
        yield from self._syncs()
        closed = [self._closed(name, usage) for name, usage in self.usages.items() if usage.closure()]
        yield from and_more(closed[:MOST_OF_A_KIND], len(closed), "closed provider", ProviderState)
        yield from self._accounts("revoked", "-revoked_at")
        yield from self._accounts("down", "pk")
        yield from self._held_for_missing_code()
        yield from self._schedules_without_code()
        yield from self.backlogs.out_of_quota()
        yield from self.backlogs.accounts_out_of_quota()
        broken = ScheduledPull.objects.filter(schedules.STATES["broken"], enabled=True).defer("stored_templates")
        shown = [
            Problem(
                "broken_schedule",
                f"The schedule {row.key} of {words.short(row.feed)} is broken",
                words.summary(row.problem or row.error),
                model=ScheduledPull,
                pk=row.pk,
            )
            for row in broken.order_by("pk")[:MOST_OF_A_KIND]
        ]
        yield from and_more(shown, broken.count() if shown else 0, "broken schedule", ScheduledPull, state="broken")

    def _accounts(self, status: str, order: str) -> list[Problem]:
        total = sum(count for (_, each), count in self.account_counts.items() if each == status)
        rows = accounts.with_status(AccountState.objects.defer("credentials"), status).order_by(order)
        shown = [
            Problem(
                f"{status}_account",
                f"The account {row.key} of {words.short(row.provider)} is {status}",
                Usage(row).closure() or "",
                model=AccountState,
                pk=row.pk,
            )
            for row in rows[: min(total, MOST_OF_A_KIND)]
        ]
        return and_more(shown, total, f"{status} account", AccountState, status=status)

    def _held_for_missing_code(self) -> Iterator[Problem]:
        held: Any = Job.objects.filter(state=Job.State.HELD, lane=ACCOUNT_LANE, code__in=MissingCode.everywhere())
        for code, count, oldest in held.values_list("code").annotate(Count("pk"), Min("due_at")).order_by("code"):
            yield lacking_code(code, count, is_overdue=oldest < self.report.overdue_before)

    def _schedules_without_code(self) -> list[Problem]:
        enabled: Any = ScheduledPull.objects.filter(enabled=True).exclude(feed__in=feeds.choices).values_list("feed")
        found = [
            rows_without_code(ScheduledPull, [path], count, first, feed=path)
            for path, count, first in enabled.annotate(Count("pk"), Min("pk")).order_by("feed")
            if not feeds.find(path)
        ]
        return and_more(found[:MOST_OF_A_KIND], len(found), "missing feed", ScheduledPull)

    def _closed(self, name: str, usage: Usage) -> Problem:
        title = f"{words.short(name)} is {'paused' if usage.state == 'throttled' else usage.state}"
        return Problem("closed_provider", title, usage.closure() or "", model=ProviderState, pk=usage.row.pk)

    def _feeds(self) -> Iterator[Problem]:
        for state in ("stale", "failing", "throttled"):
            found = [feed for feed in self.feeds if feed.state == state and self._matters(feed)]
            shown = [self._feed(feed) for feed in found[:MOST_OF_A_KIND]]
            yield from and_more(shown, len(found), f"{state} feed", FeedState)

    def _syncs(self) -> list[Problem]:
        failed = runs.with_status(SyncRun.objects.all(), runs.STILL_FAILED)
        found = list(failed.values_list("sync").annotate(Count("pk"), Max("pk")).order_by("sync"))
        counts = {latest: count for _, count, latest in found[:MOST_OF_A_KIND]}
        shown = [self._sync(run, counts[run.pk]) for run in SyncRun.objects.filter(pk__in=counts).order_by("sync")]
        return and_more(shown, len(found), "failed sync", SyncRun, status=runs.STILL_FAILED)

    def _sync(self, run: SyncRun, count: int) -> Problem:
        title, cause = f"The latest run of {words.short(run.sync)} failed", words.summary(run.error)
        if count == 1:
            return Problem("failed_sync", title, f"{runs.subject_of(run)}: {cause}", model=SyncRun, pk=run.pk)
        title = f"{title}, for {count:,} accounts or sets of keywords"
        filters = {"sync": run.sync, "status": runs.STILL_FAILED}
        return Problem("failed_sync", title, f"The last: {cause}", model=SyncRun, filters=filters)

    def _matters(self, feed: FeedReport) -> bool:
        failed_at = feed.statistics.last_failure_at
        return feed.stale or bool(failed_at and self.report.now - failed_at < NEWS_FOR)

    def _feed(self, feed: FeedReport) -> Problem:
        good = feed.statistics.last_success_at
        last = f"its last good response was {words.since(good)} ago" if good else "it has had no good response"
        title = f"{words.short(feed.path)} is {feed.state}: {last}"
        kind = "stale_feed" if feed.stale else "failing_feed"
        usage = self.usages.get(feed.queue or "")
        if usage and (closure := usage.closure() or usage.shortfall()):
            cause = f"Its pulls wait for {words.short(str(usage.row))}. {closure}"
            return Problem(kind, title, cause, model=ProviderState, pk=usage.row.pk)
        if feed.failure and (self.report.serving or not feed.stale):
            cause = failures.in_words(feed.failure, "Throttled" if feed.state == "throttled" else "Failing")
            cause = f"{words.sentence(cause)} {blame.of([feed.path], feed.failure).in_words()}".strip()
            return Problem(kind, title, cause, model=FeedState, filters={"feed": feed.path})
        cause = "No pull of it has ended since: see whether any is scheduled, or is being retried."
        cause = cause if self.report.serving else why_unserved(self.report.live)
        return Problem(kind, title, cause, model=QueuedPull, filters={"feed": feed.path})

    def explain(self, load: Load) -> Problem | None:
        return self.backlogs.explain(load)

    def waits(self, jobs: list[Job]) -> dict[int, str | None]:
        pulls: list[Any] = list(QueuedPull.objects.filter(pk__in=[job.pk for job in jobs if job.lane in LANES]))
        waiting.note_waits(pulls)
        found = {pull.pk: pull.waits_for for pull in pulls}
        job_of = {Ref.parse(job.ref).id: job for job in jobs if job.lane == SYNC_LANE}
        running: list[Any] = list(SyncRun.objects.filter(pk__in=job_of, status=SyncRun.Status.RUNNING))
        runs.prepare(running)
        return found | {job_of[run.pk].pk: run.held_by for run in running}

    def missing_code(self) -> Iterator[Missing]:
        stored: list[tuple[str, Any, str]] = [
            ("scheduled pulls", ScheduledPull.objects.all(), "feed"),
            ("sync runs", SyncRun.objects.going(), "sync"),
            ("queued pulls", QueuedPull.objects.all(), "code"),
        ]
        for what, rows, field in stored:
            gone = rows.count_rare(field, is_wanted=lambda path: not feeds.find(path))
            yield from (Missing(what, path, count) for path, count in gone)
        polls = Job.objects.filter(state__in=list(Job.State), lane=POLL_LANE).values_list("code")
        for code, count in polls.annotate(Count("pk")):
            for path, load in code_needed(code):
                try:
                    load(path)
                except CodeMissing:
                    yield Missing("polls", path, count)

    def metrics(self) -> Iterator[Metric]:
        return metrics.of(self.feeds, self.usages, self.account_counts)
