"""Deletes what syncs have stored: of an account that moves or goes, and of runs that are long over."""

from collections.abc import Iterator, Sequence

from django.db.models import Exists, F, OuterRef

from pulling.feed import feeds
from pulling.models.rejected_record import RejectedRecord
from pulling.models.sync_notes import FetchedPage, UnseenRow
from pulling.models.sync_run import REF, SyncRun
from pulling.models.sync_state import SyncState
from scheduled_actions.conf import conf
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import bulk, pruning, registry


def forget_bookmarks(account: str, syncs: Sequence[str]) -> None:
    """Make the next runs full. A run that has begun sets no bookmark, and removes no row."""
    SyncState.objects.filter(account=account, sync__in=syncs).update(bookmark="", full_at=None, server=F("server") + 1)


def forget_account(account: str, syncs: Sequence[str]) -> None:
    runs = SyncRun.objects.filter(status__in=SyncRun.Status.values, account=account, sync__in=syncs)
    runs.cancel()
    for _ in pruning.in_batches(runs.exclude(status__in=SyncRun.GOING), _delete_rejections):
        pass
    states = SyncState.objects.filter(account=account, sync__in=syncs)
    bulk.delete(UnseenRow.objects.filter(state_id__in=list(states.values_list("pk", flat=True))))
    bulk.delete(states)


@registry.pruning_rule
def prune_runs() -> Iterator[None]:
    """A run that completed with nothing rejected is kept for as long as a successful pull."""
    clean = SyncRun.objects.filter(status=SyncRun.Status.COMPLETED, rejected=0)
    for runs, kept_for in ((clean, conf().PULL_HISTORY), (SyncRun.objects.all(), conf().HISTORY)):
        old = runs.filter(ended_at__lt=pruning.ago(kept_for)).order_by("ended_at")
        for path, feed in feeds.defined.items():
            if feed.keep_responses:  # A page that is replayed takes its keywords from its run.
                since = pruning.ago(to_seconds(feed.keep_responses, "keep_responses"))
                old = old.exclude(sync__in=feeds.names(path), ended_at__gte=since)
        yield from pruning.in_batches(old, _delete_rejections, ref_kind=REF)


@registry.pruning_rule
def prune_notes() -> Iterator[None]:
    going = SyncRun.objects.going().filter(pk=OuterRef("run_id"))
    yield from pruning.in_batches(FetchedPage.objects.filter(~Exists(going)))
    left = SyncState.objects.filter(~Exists(SyncRun.objects.filter(pk=OuterRef("noted_by"))), noted_by__isnull=False)
    for state in left.only("noted_by"):
        # Notes that a newer run makes meanwhile may go too, which only spares their rows.
        yield from pruning.in_batches(UnseenRow.objects.filter(state_id=state.pk))
        SyncState.objects.filter(pk=state.pk, noted_by=state.noted_by).update(noted_by=None)


def _delete_rejections(runs: list[int]) -> None:
    bulk.delete(RejectedRecord.objects.filter(run__in=runs))
