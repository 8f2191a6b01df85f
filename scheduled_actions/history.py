"""Removes executions: those that have grown old, and those of a deleted instance."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db.models import OuterRef, Q, Subquery
from django.db.models.signals import post_delete
from django.dispatch import receiver

from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, chores, clock, pruning, queue
from scheduled_actions.models import ActionInstance, Execution, Job

LOOK_AGAIN = timedelta(days=1)
BATCHES_A_CHORE = 20


@pruning.rule
def prune_executions() -> Iterator[None]:
    cutoff, keep = pruning.ago(conf().HISTORY), conf().KEEP_EXECUTIONS
    aged = Execution.objects.filter(aged_from__lt=cutoff).order_by("aged_from")
    later = Execution.objects.filter(instance=OuterRef("instance"), pk__gt=OuterRef("pk")).order_by("pk").values("pk")
    while ids := list(aged.values_list("pk", flat=True)[: pruning.BATCH]):
        old = Execution.objects.filter(pk__in=ids, ended_at__lt=cutoff)
        if keep:
            ownerless = Q(instance=None) | ~Q(instance__in=ActionInstance.objects.filter(pk=OuterRef("instance")))
            old = old.alias(successor=Subquery(later[keep - 1 : keep])).filter(ownerless | Q(successor__isnull=False))
        bulk.delete(Execution.objects.filter(pk__in=list(old.values_list("pk", flat=True))))
        # Those that are kept would otherwise be read again by every round.
        Execution.objects.filter(pk__in=ids).update(aged_from=min(cutoff + LOOK_AGAIN, clock.now()))
        yield


@receiver(post_delete, sender=ActionInstance)
def _instance_deleted(instance: ActionInstance, **_: Any) -> None:
    queue.cancel(Job.objects.filter(key=instance.pk))
    delete_history(instance.pk, batches=1)


def delete_history(instance: int, batches: int = BATCHES_A_CHORE) -> None:
    """Delete some of an instance's ended executions, and leave the rest to a chore."""
    ended = Execution.objects.filter(instance=instance).exclude(status__in=Execution.LIVE)
    for _ in islice(pruning.in_batches(ended), batches):
        pass
    if ended.exists():
        chores.later(delete_history, instance=instance)
