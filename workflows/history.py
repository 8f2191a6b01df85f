"""What the engine prunes for this app."""

from collections.abc import Iterator

from django.db.models import Exists, OuterRef

from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, pruning
from scheduled_actions.engine.pruning import ago, in_batches
from workflows.models import EventId, QueuedEvent, TimelineEntry, WorkUnit


@pruning.rule
def prune_units() -> Iterator[None]:
    def delete_timelines(ids: list[int]) -> None:
        bulk.delete(TimelineEntry.objects.filter(unit__in=ids).order_by())

    ended = WorkUnit.objects.filter(ended_at__lt=ago(conf().HISTORY))
    yield from in_batches(ended.order_by("ended_at"), delete_timelines)


@pruning.rule
def prune_event_ids() -> Iterator[None]:
    still_queued = Exists(QueuedEvent.objects.filter(event_id=OuterRef("value")))
    old = EventId.objects.filter(~still_queued, seen_at__lt=ago(conf().EVENT_ID_HISTORY))
    yield from in_batches(old.order_by("seen_at"))
