"""What the engine prunes for this app."""

from collections.abc import Iterable, Iterator

from django.db.models import Exists, OuterRef

from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, pruning, registry
from workflows.events import ENDED, Stored, channel
from workflows.models import EventId, QueuedEvent, TimelineEntry, Wait, WorkUnit


@registry.pruning_rule
def prune_units() -> Iterator[None]:
    def delete_timelines(ids: list[int]) -> None:
        bulk.delete(TimelineEntry.objects.filter(unit__in=ids).order_by())

    ended = WorkUnit.objects.filter(ended_at__lt=pruning.ago(conf().HISTORY))
    yield from pruning.in_batches(ended.order_by("ended_at"), delete_timelines, ref_kind=WorkUnit.REF_KIND)


def still_needed(refs: set[str]) -> set[str]:
    """Return those of these job refs whose work a unit waits for, or will read if it is retried."""
    # A unit may pass from each of these reads to the next meanwhile, so in this order it is not missed.
    unpaused = WorkUnit.objects.filter(status__in=[WorkUnit.Status.RUNNING, WorkUnit.Status.FAILED])
    on_events = unpaused.filter(received__has_key="branches")  # `retry(without_event=True)` goes back to those waits.
    needed = _awaited(on_events.values_list("received__branches", flat=True))

    needed |= _awaited(unpaused.filter(branches__0__isnull=False).values_list("branches", flat=True))

    channels = {channel(ENDED, ref): ref for ref in refs}
    needed.update(
        channels[each] for each in Wait.objects.filter(channel__in=channels).values_list("channel", flat=True)
    )

    needed.update(unpaused.filter(received__has_key="data_in").values_list("received__key", flat=True))
    return needed & refs


def _awaited(pauses: Iterable[list[Stored]]) -> set[str]:
    return {branch["key"] for branches in pauses for branch in branches if branch["type"] == ENDED}


@registry.pruning_rule
def prune_event_ids() -> Iterator[None]:
    still_queued = Exists(QueuedEvent.objects.filter(event_id=OuterRef("value")))
    old = EventId.objects.filter(~still_queued, seen_at__lt=pruning.ago(conf().EVENT_ID_HISTORY))
    yield from pruning.in_batches(old.order_by("seen_at"))
