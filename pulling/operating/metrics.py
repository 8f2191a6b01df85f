"""The metrics of feeds, providers, accounts and polls."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from pulling.models import PollState
from pulling.models.tally import COUNTS
from pulling.operating.feeds import FeedReport
from pulling.operating.providers import Usage
from scheduled_actions.monitoring.health import Metric


def of(
    reports: list[FeedReport], usage_of: dict[str, Usage], account_counts: Counter[tuple[str, str]]
) -> Iterator[Metric]:
    known, usages = [feed for feed in reports if feed.feed], usage_of.items()
    pulls: Any = {(feed.path, name): getattr(feed.statistics, name) for feed in known for name in COUNTS}
    stale: Any = {(feed.path,): feed.stale for feed in known if feed.stale_after}
    good: Any = {(feed.path,): at.timestamp() for feed in known if (at := feed.statistics.last_success_at)}
    quotas: dict[Any, Any] = {(name, use.limit): use for name, usage in usages for use in usage.quotas()}
    yield Metric("pulls", "A feed's lifetime statistics.", pulls, ("feed", "outcome"), counter=True)
    yield Metric("feed_stale", "1 while a feed is past its stale_after.", stale, ("feed",))
    yield Metric("feed_last_success_timestamp_seconds", "When a feed last had a good response.", good, ("feed",))
    yield Metric("provider_enabled", "0 while disabled.", {(n,): u.row.enabled for n, u in usages}, ("provider",))
    yield Metric("provider_paused", "1 while paused.", {(n,): u.row.paused for n, u in usages}, ("provider",))
    yield Metric(
        "provider_down", "1 in an outage, or as logins fail.", {(n,): u.row.down for n, u in usages}, ("provider",)
    )
    labels = ("provider", "limit")
    yield Metric(
        "provider_quota_used", "Requests within a quota's period.", {k: q.used for k, q in quotas.items()}, labels
    )
    yield Metric("provider_quota_size", "Requests that a quota allows.", {k: q.of for k, q in quotas.items()}, labels)
    left: Any = {(n, limit): each.remaining for n, u in usages for limit, each in u.allowances().items()}
    yield Metric("provider_allowance_remaining", "What responses say is left of a limit.", left, labels)
    by_status: Any = account_counts
    yield Metric("accounts", "A provider's accounts.", by_status, ("provider", "status"))
    yield Metric("polls_going", "Polls that have not ended.", {(): PollState.objects.going().count()})
