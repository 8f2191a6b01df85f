"""Tells whether the failures of some feeds are those of a few accounts."""

from collections.abc import Iterable
from typing import NamedTuple

from pulling.feed import feeds
from pulling.models import Failure, Pull
from pulling.operating.feeds import NEWS_FOR
from pulling.queues import LANES, account_in
from scheduled_actions.engine import Job, clock

SAMPLE = 500  # The latest pulls of each feed that are looked at.
NAMED = 3


class Blame(NamedTuple):
    accounts: list[str]  # Those whose latest try failed.
    is_theirs: bool  # Only accounts' pulls fail, and at least as many other accounts succeed.

    def in_words(self) -> str:
        if not self.accounts:
            return ""
        rest = " and others" if len(self.accounts) > NAMED else ""
        return f"It affects the account{'s' if self.accounts[1:] else ''} {', '.join(self.accounts[:NAMED])}{rest}."


def of(paths: Iterable[str], failure: Failure) -> Blame:
    names = [name for path in paths for name in feeds.names(path)]
    pulls = Pull.objects.order_by("-feed", "-pk").values_list("ended_at", "status", "account")
    ended = sorted((row for name in names for row in pulls.filter(feed=name)[:SAMPLE]), key=lambda row: row[0])
    recently = clock.now() - NEWS_FOR
    well = {account for at, status, account in ended if status == Pull.Status.SUCCEEDED and at > recently}
    failing = {account for at, status, account in ended if status == Pull.Status.FAILED and at >= failure.since}
    retrying = Job.objects.filter(state__in=Job.State.values, lane__in=LANES, code__in=names)
    queues = retrying.filter(failing_since__isnull=False).values_list("queue", flat=True).distinct()
    failing |= set(map(account_in, queues[:SAMPLE]))
    return Blame(sorted(filter(None, failing)), None not in failing and 0 < len(failing) <= len(well - failing))
