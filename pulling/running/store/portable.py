"""Claims pulls with their twins through the ORM, on any database."""

from collections.abc import Mapping
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Length

from pulling.models import AccountState
from pulling.queues import ACCOUNT_LANE, RESPONSE_LANE, SEPARATOR
from scheduled_actions.engine import Claimant, ClaimedJob, Job, claiming, clock, storable

MOST_TWINS = 10_000  # In one claim.

Claims = dict[str, list[ClaimedJob]]  # By queue, best first. A queue that gave nothing is left out.


ANY_PRIORITY, NO_PRIORITY = storable.LARGEST_INTEGER, -storable.LARGEST_INTEGER - 1


class Wanted(NamedTuple):
    pulls: int
    max_priority: int = ANY_PRIORITY  # Leave the pulls that are less urgent than this.
    by_feed: Mapping[str, int] = {}  # A further `max_priority` for some feeds.
    from_the_end: bool = False  # Take the last pulls of the queue, not the best.
    credentials_version: int | None = None  # For `claim_if_open`: claim only while the provider's row has this.


class PortableStore:
    def claim(self, who: Claimant, wanted: Mapping[str, Wanted], max_bytes: int) -> Claims:
        """Claim up to so many pulls of each queue, and every waiting twin of those.

        The caller's transaction must have locked the providers' rows in `ProviderState`. A pull is passed over while an
        earlier twin is in flight or has a stored response. The claim stops once its payloads come to `max_bytes`.
        """
        claims = {}
        for name, each in wanted.items():
            if max_bytes > 0 and (jobs := self._claim_from(who, name, each, max_bytes)):
                claims[name] = jobs
                max_bytes -= sum(len(job.payload) for job in jobs)
        return claims

    def claim_if_open(self, who: Claimant, wanted: Mapping[str, Wanted], max_bytes: int) -> Claims:
        """Do as `claim` does with no transaction or lock, from the providers whose rows hold nothing back.

        It is only a shortcut, so a database that cannot do that in one statement claims nothing.
        """
        return {}

    def best_held(self, wanted: Mapping[str, Wanted]) -> dict[str, tuple[int, int]]:
        """For accounts' queues that hold pulls, return the best priority, and the best of those that `by_feed` allows.

        Where it allows none, the second is `NO_PRIORITY`.
        """
        best = {}
        for name, each in wanted.items():
            held = Job.objects.filter(state=Job.State.HELD, lane=ACCOUNT_LANE, queue=name).order_by("priority", "pk")
            priorities = held.values_list("priority", flat=True)
            if (of_all := priorities.first()) is not None:
                allowed = priorities.filter(_allowed_by_feed(each)).first() if each.by_feed else of_all
                best[name] = of_all, NO_PRIORITY if allowed is None else allowed
        return best

    def add_accounts(self, provider: str, keys: list[str]) -> None:
        """Make the rows that these accounts lack, under the provider's present name and its former ones."""
        AccountState.objects.provide(provider, keys)

    def _claim_from(self, who: Claimant, name: str, wanted: Wanted, max_bytes: int) -> list[ClaimedJob]:
        is_held = SEPARATOR in name and who.lane != RESPONSE_LANE
        state, lane = (Job.State.HELD, ACCOUNT_LANE) if is_held else (Job.State.READY, who.lane)
        unexpired = ~Q(expires_at__lte=clock.now())
        unfinished = Q(plain_state=Job.State.RUNNING) | (Q() if lane == RESPONSE_LANE else Q(lane=RESPONSE_LANE))
        earlier_twins = Job.objects.by_key().filter(unfinished, key=OuterRef("key"))
        ready = (
            Job.objects.filter(state=state, lane=lane, queue=name).runnable_on(who.cluster).order_by("priority", "pk")
        )
        ready = ready.filter(unexpired, ~Exists(earlier_twins), _allowed_by_feed(wanted))
        if wanted.max_priority < ANY_PRIORITY:
            ready = ready.filter(priority__lte=wanted.max_priority)
        if wanted.from_the_end:
            ready = ready.reverse()
        count = 0
        for size in ready.values_list(Length("payload"), flat=True)[: wanted.pulls]:
            count, max_bytes = count + (max_bytes > 0), max_bytes - size
        if not count:
            return []
        best = claiming.read_locked(ready, who, count)
        same_keys = Q(key__in={job.key for job in best}, plain_state=state, lane=lane, queue=name)
        twins = claiming.read_locked(Job.objects.by_key().filter(same_keys, unexpired), who, MOST_TWINS)
        return claiming.take(claiming.in_order({*best, *twins}), who)


def _allowed_by_feed(wanted: Wanted) -> Q:
    return Q(*[~Q(code=feed, priority__gt=priority) for feed, priority in wanted.by_feed.items()])
