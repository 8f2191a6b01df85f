"""How much of its limits a provider or an account is using, and what holds it back."""

from collections import Counter
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from django.db.models import Count, F, Sum

from pulling import allowances
from pulling.feed import feeds, feeds_of
from pulling.models import AccountState, Failure, ProviderState, Pull, QueuedPull, Tally
from pulling.models.tally import LATELY
from pulling.operating import blame, failures
from pulling.operating.feeds import NEWS_FOR, provider_failures
from pulling.operating.loads import of_accounts
from pulling.provider import Provider, providers
from pulling.queues import ACCOUNT_LANE, RESPONSE_LANE
from pulling.request import Priority
from scheduled_actions.conf import conf
from scheduled_actions.engine import Job, clock, limits
from scheduled_actions.operating import words

BETWEEN_CLAIMS = 2.0  # The seconds for which a limit that is fully used may look free.
STATES: dict[str, Callable[[Any], Any]] = {
    "disabled": lambda rows: rows.filter(enabled=False),
    "paused": lambda rows: rows.paused(),
    "down": lambda rows: rows.down(),
}


class Use(NamedTuple):
    limit: str
    used: int
    of: int


class Usage:
    """That of a provider, or of one of its accounts."""

    def __init__(self, state: ProviderState | AccountState, failure: Failure | None = None) -> None:
        self.row, self.failure = state, failure
        self.blame = blame.Blame([], is_theirs=False)
        if isinstance(state, AccountState):
            self.provider = providers.find(state.provider) or Provider
            self.limits = limits.parse(state.rate or self.provider.account_rate)
            self.max_in_flight = self.provider.account_max_in_flight
        else:
            self.provider = state.provider or Provider
            self.limits, self.max_in_flight = limits.parse(self.provider.rate), self.provider.max_in_flight
        self.limiter = limits.Limiter(self.limits, conf().RATE_MARGIN)
        self.bookings = limits.Bookings(state.next_slot, state.buckets)

    def allowances(self, ago: float = 0) -> allowances.Allowances:
        """Return what responses have said is left of the limits that have not reset since."""
        known = allowances.from_json(self.row.allowances)
        known.pop(allowances.NO_RESOURCE.name, None)
        return {name: each for name, each in known.items() if not each.has_reset(clock.time() - ago)}

    def quotas(self, ago: float = 0) -> list[Use]:
        now = clock.time() - ago
        return [Use(q.text, self.limiter.used(self.bookings, q, now), q.requests) for q in self.limiter.quotas]

    @property
    def pace(self) -> float | None:
        """The most requests a second that its short limits allow."""
        return min(
            (each.requests / each.period for each in self.limits if each not in self.limiter.quotas), default=None
        )

    @property
    def is_failing(self) -> bool:
        """An origin is told only of failures that are its own."""
        if self.blame.is_theirs:
            return False
        is_origin = isinstance(self.row, ProviderState) and not self.row.provider
        return bool(self.failure) if is_origin else failures.is_providers(self.failure)

    @property
    def state(self) -> str:
        if not self.row.enabled:
            return "disabled"
        if self.row.paused:
            return "throttled"
        if self.row.down:
            return "down"
        return "failing" if self.is_failing else "at its limit" if self.shortfall() else "open"

    def reason(self) -> str | None:
        """Explain its state, and give the latest error even if that is a pull's own."""
        lead = "Failing" if self.is_failing else "Pulls have failed for causes of their own"
        lead = "Other accounts succeed, but some pulls have failed" if self.blame.is_theirs else lead
        causes = [self.shortfall(), words.sentence(failures.in_words(self.failure, lead)), self.blame.in_words()]
        return self.closure() or " ".join(filter(None, causes)) or None

    def closure(self, *, for_accounts: bool = False) -> str | None:
        """Say why nothing is sent to it, if nothing is. A provider's own login does not matter to its accounts."""
        row = self.row
        if not row.enabled:
            what = "Its access was revoked" if row.revoked_at else "It is disabled"
            why = f" ({words.summary(row.disabled_reason)})" if row.disabled_reason else ""
            return f"{what}{why}, so its pulls wait until it is enabled."
        if row.paused and row.paused_until:
            why = f" ({words.summary(row.pause_reason).removesuffix('.')})" if row.pause_reason else ""
            return f"It resumes {words.relative(row.paused_until)}{why}."
        if row.down and row.probe_at and row.failing_since:
            failure = f"Its requests have failed for {words.since(row.failing_since)}"
        elif row.down and row.login_failing_since and not for_accounts:
            failure = f"Its logins have failed for {words.since(row.login_failing_since)}"
        else:
            return None
        return f"{failure}, so its pulls wait while it is tested now and then. {words.summary(row.last_failure)}"

    def shortfall(self, pull: QueuedPull | None = None, ago: float = 0, *, lasting: float | None = None) -> str | None:
        """Name a quota or an allowance that has no room for this pull or, given none, for the most urgent.

        With `lasting`, only one that will still have none after so many seconds.
        """
        now, cost = clock.time(), pull.request.cost if pull else 1
        reserve = self.provider.reserve if pull and pull.priority > Priority.HIGH else 0

        def needed(size: float) -> float:
            return min(cost + limits.reserved(size, reserve), max(size, 1))

        def state(left: float) -> str:
            return "is used up" if left < 1 else f"has {left:,.0f} left, which is reserved or less than a pull's cost"

        found = []
        for quota, use in zip(self.limiter.quotas, self.quotas(ago), strict=True):
            if (left := use.of - use.used) < needed(use.of):
                frees_at = self.limiter.frees_at(self.bookings, quota, now, needed(use.of))
                found.append((frees_at, f"Its quota of {use.limit} {state(left)}."))
        if isinstance(self.row, AccountState) or not (pull and pull.account):  # An account has allowances of its own.
            for each in self.allowances(ago).values():
                if each.remaining < needed(each.size) and (not each.feeds or (pull and pull.feed in each.feeds)):
                    found.append((each.resets_at, f"By its responses, its limit {state(each.remaining)}."))
        if not found or (lasting is not None and max(found)[0] < now + lasting):
            return None
        return f"{max(found)[1]} There is room again {words.relative(clock.at(max(found)[0]))}."

    def restraint(self, pull: QueuedPull | None, in_flight: int, last_ended: datetime | None) -> str | None:
        """Name the limit that it is being served at, with this pull next. None means that it could take more."""
        now, most = clock.time(), self.max_in_flight
        if shortfall := self.shortfall(pull, BETWEEN_CLAIMS):
            return shortfall
        if self.pace and self.row.next_slot > now - BETWEEN_CLAIMS:
            return f"It is being pulled at its limit of {self.pace:g} a second."
        if most and (in_flight >= most or (last_ended and last_ended.timestamp() > now - BETWEEN_CLAIMS)):
            return f"It is being pulled at its limit of {most} at a time."
        return None


def usages_of(rows: Iterable[ProviderState]) -> list[Usage]:
    """Of an origin, which has no feeds of its own, only the failures that an outage causes are known."""
    failing, recently = provider_failures(), clock.now() - NEWS_FOR
    for row in (rows := list(rows)):
        if not row.provider and row.failing_since and (row.last_failure_at or recently) > recently:
            failing[row.name] = Failure(row.last_failure, row.failing_since)
    usages = [Usage(row, failing.get(row.name)) for row in rows]
    for row, usage in zip(rows, usages, strict=True):
        if row.provider and usage.failure:
            usage.blame = blame.of(feeds_of(row.provider), usage.failure)
    return usages


def present_paces() -> dict[str, float]:
    """Return the tries a second that each provider has lately had."""
    since = clock.now() - timedelta(seconds=LATELY)
    lately = Pull.objects.filter(status__in=[Pull.Status.SUCCEEDED, Pull.Status.FAILED], ended_at__gte=since)
    ended: Counter[str] = Counter()
    # Tries that are to be repeated have no history. A tally with no requests is a sum of older ones.
    again = Tally.objects.filter(last_failure_at__gte=since).exclude(requests="").values_list("feed")
    repeated = again.annotate(count=Sum(F("retries") + F("throttled")))
    for path, count in [*lately.values_list("feed").annotate(Count("pk")), *repeated]:
        if (feed := feeds.find(path)) and feed.provider:
            ended[feed.provider.dotted_path] += int(count)
    return {name: count / LATELY for name, count in ended.items()}


def pulls_of(rows: Iterable[ProviderState], *states: int) -> Counter[str]:
    """Count each provider's queued pulls that are in these states, with its accounts'."""
    counts: Counter[str] = Counter()
    names = [row.name for row in rows]
    own = QueuedPull.objects.filter(state__in=states, queue__in=names)
    counts.update(dict(own.values_list("queue").annotate(Count("pk"))))
    counts.update(of_accounts(Job.objects.filter(state__in=states, lane__in=[ACCOUNT_LANE, RESPONSE_LANE])))
    return counts
