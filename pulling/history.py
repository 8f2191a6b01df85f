"""What the engine prunes for this app."""

from collections.abc import Iterator
from dataclasses import asdict

from django.db.models import Count, Exists, OuterRef, Q

from pulling import traffic
from pulling.models import KeptResponse, PollState, ProviderState, Pull, StoredResponse, Tally, Traffic, Validator
from pulling.models.poll_state import REF as POLL_REF
from pulling.models.tally import LATELY
from pulling.models.traffic import HOUR, MINUTE
from pulling.queues import LANES
from scheduled_actions.conf import conf
from scheduled_actions.engine import Job, bulk, clock, pruning, registry


@registry.pruning_rule
def prune_pulls() -> Iterator[None]:
    for status in Pull.Status:
        kept_for = conf().PULL_HISTORY if status == Pull.Status.SUCCEEDED else conf().HISTORY
        old = Pull.objects.filter(status=status, ended_at__lt=pruning.ago(kept_for))
        yield from pruning.in_batches(old.exclude(kept_until__gt=pruning.ago(0)).order_by("ended_at"))


@registry.pruning_rule
def prune_kept_responses() -> Iterator[None]:
    yield from pruning.in_batches(KeptResponse.objects.filter(kept_until__lt=pruning.ago(0)))


@registry.pruning_rule
def prune_the_rest() -> Iterator[None]:
    cutoff = pruning.ago(conf().HISTORY)
    yield from pruning.in_batches(PollState.objects.filter(ended_at__lt=cutoff).order_by("ended_at"), ref_kind=POLL_REF)
    yield from pruning.in_batches(Validator.objects.filter(stored_at__lt=cutoff).order_by("stored_at"))


@registry.pruning_rule
def prune_stored_responses() -> Iterator[None]:
    yield from pruning.in_batches(StoredResponse.objects.filter(~Exists(Job.objects.filter(pk=OuterRef("job_id")))))


@registry.pruning_rule
def prune_origins() -> Iterator[None]:
    """An origin's row says nothing once it is neither paused nor disabled, and a crawler meets no end of origins."""
    origins = ProviderState.objects.filter(name__startswith="http", name__contains="://", enabled=True)
    busy = Job.objects.filter(state__in=Job.State.values, lane__in=LANES, queue=OuterRef("name"))
    yield from pruning.in_batches(origins.exclude(paused_until__gt=pruning.ago(0)).filter(~Exists(busy)))


@registry.pruning_rule
def sum_up_tallies() -> Iterator[None]:
    def replace_by_their_sum(ids: list[int]) -> None:
        traffic.add_tallies(ids)
        tallies = Tally.objects.filter(pk__in=ids)
        failures, rows = tallies.failures(totals := tallies.statistics()), []
        for feed, total in totals.items():
            error, since = failures.get(feed, ("", None))
            rows.append(asdict(total) | {"feed": feed, "last_error": error, "failing_since": since})
        bulk.insert(Tally, rows)

    # A provider's present pace is read from these, since a try that is to be repeated has no history.
    older = Tally.objects.exclude(Q(retries__gt=0) | Q(throttled__gt=0), last_failure_at__gte=pruning.ago(LATELY))
    counts = older.values("feed").annotate(n=Count("pk"), new=Count("pk", filter=~Q(requests="")))
    for feed in counts.filter(Q(n__gt=1) | Q(new__gt=0)).values_list("feed", flat=True):
        yield from pruning.in_batches(older.filter(feed=feed), replace_by_their_sum)
    for width, keep_coarser in ((MINUTE, traffic.add_minutes), (HOUR, None)):
        old = Traffic.objects.filter(width=width, start__lt=clock.time() - traffic.KEPT_FOR[width])
        yield from pruning.in_batches(old, keep_coarser)
