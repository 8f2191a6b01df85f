"""Reports a feed as stale, once, when it has had no good response for `stale_after`; and once when it recovers."""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta

from logging_json import Logger
from pulling import signals
from pulling.feed import feeds
from pulling.models import FeedState, Tally
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import Timer, bulk, clock, db, internal_jobs, registry, send_signal

log = Logger("pulling")
WITHOUT_THE_CODE = timedelta(seconds=5)
FIRST_RECHECK = timedelta(seconds=1)


def watch(paths: Iterable[str]) -> None:
    """Start watching those of these feeds that have a `stale_after`."""
    if watched := {feed.dotted_path for path in paths if (feed := feeds.find(path)) and feed.stale_after}:
        now = clock.now()
        new = watched - set(FeedState.objects.filter(feed__in=watched).values_list("feed", flat=True))
        states = [FeedState(feed=path, watched_since=now, check_at=now) for path in sorted(new)]
        FeedState.objects.bulk_create(states, ignore_conflicts=True)


def refresh(paths: Iterable[str]) -> None:
    """Note that these feeds have had a good response."""
    stale = FeedState.objects.filter(feed__in=paths, stale_since__isnull=False)
    if stale.exists():
        with db.transaction():
            for state in stale.locked(skip=True):
                state.stale_since, state.check_at = None, clock.now()
                state.save()
                internal_jobs.later(announce, path=state.feed, stale=False)


def _check(states: list[FeedState]) -> None:
    now = clock.now()
    for state in states:
        feed = feeds.find(state.feed)
        if feed and (not feed.stale_after or feed.dotted_path != state.feed):
            bulk.delete(FeedState.objects.filter(pk=state.pk))
            continue
        if feed and feed.stale_after:
            _judge(state, timedelta(seconds=to_seconds(feed.stale_after, "stale_after")), now)
        else:
            state.check_at = now + WITHOUT_THE_CODE  # Another cluster may have it.
        state.save()


def _judge(state: FeedState, stale_after: timedelta, now: datetime) -> None:
    last_success_at = Tally.objects.of(state.feed).last_success_at or state.watched_since
    stale_at = max(last_success_at, state.watched_since) + stale_after
    if (is_stale := stale_at <= now) != bool(state.stale_since):
        state.stale_since = now if is_stale else None
        internal_jobs.later(announce, path=state.feed, stale=is_stale)
    # `refresh` misses a success that commits while the feed is being marked stale, or whose worker then dies.
    # So a stale feed is looked at again, at intervals that double.
    state.check_at = now + max(now - state.stale_since, FIRST_RECHECK) if state.stale_since else stale_at


@registry.internal_job("announce-feed-freshness")
def announce(path: str, stale: bool) -> None:
    feed = feeds.get(path)
    if stale:
        log.event("feed.stale", "%s is stale", path, level=logging.ERROR, outcome="failure")
    else:
        log.event("feed.recovered", "%s has recovered", path, outcome="success")
    signal = signals.feed_stale if stale else signals.feed_recovered
    send_signal(signal, feed, feed=feed, last_success_at=feed.statistics().last_success_at)


timer = Timer(FeedState.objects.all(), "check_at", _check)
