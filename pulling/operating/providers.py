"""How much of its limits a provider is using, and what holds it back."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count

from pulling import limits
from pulling.feed import feeds
from pulling.models import ProviderState, Pull, QueuedPull
from pulling.provider import Provider
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock
from scheduled_actions.operating import words

BETWEEN_CLAIMS = 2.0  # The seconds for which a limit that is fully used may look free.
LATELY = 5  # The seconds over which a provider's pace is measured.
STATES: dict[str, Callable[[Any], Any]] = {
    "disabled": lambda rows: rows.filter(enabled=False),
    "paused": lambda rows: rows.paused(),
}


class Use(NamedTuple):
    limit: str
    used: int
    of: int


class Usage:
    def __init__(self, state: ProviderState) -> None:
        self.row, self.provider = state, state.provider or Provider
        self.limits = limits.parse(self.provider.rate)
        self._limiter = limits.Limiter(self.limits, conf().RATE_MARGIN)
        self._ledger = limits.Ledger(state.next_slot, state.buckets)

    def quotas(self, ago: float = 0) -> list[Use]:
        now = clock.time() - ago
        return [Use(q.text, self._limiter.used(self._ledger, q, now), q.requests) for q in self._limiter.quotas]

    @property
    def pace(self) -> float | None:
        """The most requests a second that its short limits allow."""
        return min(
            (each.requests / each.period for each in self.limits if each not in self._limiter.quotas), default=None
        )

    @property
    def state(self) -> str:
        if not self.row.enabled:
            return "disabled"
        return "throttled" if self.row.paused else "at its limit" if self.spent_quota() else "open"

    def spent_quota(self, ago: float = 0) -> Use | None:
        return next((use for use in self.quotas(ago) if use.used >= use.of), None)

    def closure(self) -> str | None:
        """Say why nothing is sent to it, if nothing is."""
        if not self.row.enabled:
            return "It is disabled, so its pulls wait until it is enabled."
        if self.row.paused and self.row.paused_until:
            return f"It resumes {words.relative(self.row.paused_until)}. {words.summary(self.row.pause_reason)}"
        return None

    def restraint(self, in_flight: int, last_ended: datetime | None) -> str | None:
        """Name the limit that it is being served at. None means that it could take more."""
        now, most = clock.time(), self.provider.max_in_flight
        if quota := self.spent_quota(BETWEEN_CLAIMS):
            again = clock.at(self._limiter.next_room(self._ledger, now, 0))
            return f"Its quota of {quota.limit} is used up. There is room again {words.relative(again)}."
        if self.pace and self.row.next_slot > now - BETWEEN_CLAIMS:
            return f"It is being pulled at its limit of {self.pace:g} a second."
        if most and (in_flight >= most or (last_ended and last_ended.timestamp() > now - BETWEEN_CLAIMS)):
            return f"It is being pulled at its limit of {most} at a time."
        return None


def present_paces() -> dict[str, float]:
    """Return the pulls a second that each provider has lately ended."""
    since = clock.now() - timedelta(seconds=LATELY)
    lately = Pull.objects.filter(status__in=[Pull.Status.SUCCEEDED, Pull.Status.FAILED], ended_at__gte=since)
    ended: Counter[str] = Counter()
    for path, count in lately.values_list("feed").annotate(Count("pk")):
        if (feed := feeds.find(path)) and feed.provider:
            ended[feed.provider.dotted_path] += count
    return {name: count / LATELY for name, count in ended.items()}


def pulls_of(rows: Iterable[ProviderState], state: int) -> Counter[str]:
    """Count each provider's queued pulls that are in this state."""
    pulls = QueuedPull.objects.filter(state=state, queue__in=[row.name for row in rows])
    return Counter(dict(pulls.values_list("queue").annotate(Count("pk"))))
