"""What the engine prunes for this app."""

from collections.abc import Iterator
from dataclasses import asdict

from django.db.models import Count, Exists, OuterRef

from pulling.models import PollState, ProviderState, Pull, Tally, Validator
from pulling.queueing import LANE
from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, pruning
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.pruning import ago, in_batches


@pruning.rule
def prune_pulls() -> Iterator[None]:
    for status in Pull.Status:
        kept_for = conf().PULL_HISTORY if status == Pull.Status.SUCCEEDED else conf().HISTORY
        yield from in_batches(Pull.objects.filter(status=status, ended_at__lt=ago(kept_for)).order_by("ended_at"))


@pruning.rule
def prune_the_rest() -> Iterator[None]:
    cutoff = ago(conf().HISTORY)
    yield from in_batches(PollState.objects.filter(ended_at__lt=cutoff).order_by("ended_at"))
    yield from in_batches(Validator.objects.filter(stored_at__lt=cutoff).order_by("stored_at"))


@pruning.rule
def prune_origins() -> Iterator[None]:
    """An origin's row says nothing once it is neither paused nor disabled, and a crawler meets no end of origins."""
    origins = ProviderState.objects.filter(name__startswith="http", name__contains="://", enabled=True)
    busy = Job.objects.filter(state__in=Job.State.values, lane=LANE, queue=OuterRef("name"))
    yield from in_batches(origins.exclude(paused_until__gt=ago(0)).filter(~Exists(busy)))


@pruning.rule
def sum_up_tallies() -> Iterator[None]:
    def replace_by_their_sum(ids: list[int]) -> None:
        totals = Tally.objects.filter(pk__in=ids).statistics()
        bulk.insert(Tally, [asdict(total) | {"feed": feed} for feed, total in totals.items()])

    for feed in Tally.objects.values("feed").annotate(n=Count("pk")).filter(n__gt=1).values_list("feed", flat=True):
        yield from in_batches(Tally.objects.filter(feed=feed), replace_by_their_sum)
