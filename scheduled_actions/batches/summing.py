"""Sums tallies into their batches, in the dispatcher, and deletes batches that have grown old."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Exists, OuterRef

from scheduled_actions.batches import control, stopping
from scheduled_actions.conf import conf
from scheduled_actions.engine import (
    BatchLink,
    BatchTally,
    FailedMember,
    Timer,
    bulk,
    clock,
    internal_jobs,
    members,
    pruning,
    registry,
)
from scheduled_actions.models import Batch
from scheduled_actions.models.batch import REF

TRY_AGAIN = timedelta(seconds=0.5)
SUMS = [f"summed_{name}" for name in members.COUNTS]


def _sum(tallies: list[BatchTally]) -> None:
    ids = {tally.batch_id for tally in tallies}
    batches = {batch.pk: batch for batch in Batch.objects.filter(pk__in=ids).locked(skip=True)}
    busy = set(Batch.objects.filter(pk__in=ids - batches.keys()).values_list("pk", flat=True))
    for tally in tallies:
        if batch := batches.get(tally.batch_id):
            for name, column in zip(members.COUNTS, SUMS, strict=True):
                vars(batch)[column] += getattr(tally, name)
    if busy:
        put_off = [tally.pk for tally in tallies if tally.batch_id in busy]
        BatchTally.objects.filter(pk__in=put_off).update(due_at=clock.now() + TRY_AGAIN)
    bulk.delete(BatchTally.objects.filter(pk__in=[tally.pk for tally in tallies if tally.batch_id not in busy]))
    bulk.update(Batch, [{name: getattr(batch, name) for name in ("id", *SUMS)} for batch in batches.values()])
    control.wake([batch for batch in batches.values() if batch.summed_pending <= 0])
    for pk in {tally.batch_id for tally in tallies if tally.pending > 0} & batches.keys():
        if batches[pk].is_stopped:
            internal_jobs.later(stopping.stop_latecomers, batch=pk)


timer = Timer(BatchTally.objects.all(), "due_at", _sum, batch=2000)


@registry.pruning_rule
def prune_batches() -> Iterator[None]:
    old = Batch.objects.filter(ended_at__lt=pruning.ago(conf().HISTORY)).order_by("ended_at")
    yield from pruning.in_batches(old, _delete_links, ref_kind=REF)
    # One batch may have too many of these to delete in one statement.
    aged = FailedMember.objects.filter(ended_at__lt=pruning.ago(conf().HISTORY)).order_by("ended_at")
    yield from pruning.in_batches(aged.filter(~Exists(Batch.objects.filter(pk=OuterRef("batch_id")))))


def _delete_links(batches: list[int]) -> None:
    bulk.delete(BatchLink.objects.filter(batch_id__in=batches))
