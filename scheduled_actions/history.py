"""Removes executions: those that have grown old, and those of a deleted instance. Forgets old forms too."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice
from typing import Any

from django.db.models import OuterRef, Q, Subquery
from django.db.models.signals import post_delete
from django.dispatch import receiver

from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, clock, internal_jobs, pruning, queue, registry
from scheduled_actions.jobs import REF_KIND
from scheduled_actions.models import ActionInstance, Execution, SentForm

LOOK_AGAIN = timedelta(days=1)
BATCHES_PER_JOB = 20
FORM_HISTORY = 7 * 86_400


@registry.pruning_rule
def prune_executions() -> Iterator[None]:
    cutoff, keep = pruning.ago(conf().HISTORY), conf().KEEP_EXECUTIONS
    aged = Execution.objects.filter(aged_from__lt=cutoff).order_by("aged_from")
    later = Execution.objects.filter(instance=OuterRef("instance"), pk__gt=OuterRef("pk")).order_by("pk").values("pk")
    while ids := list(aged.values_list("pk", flat=True)[: pruning.BATCH]):
        old = Execution.objects.filter(pk__in=ids, ended_at__lt=cutoff)
        if keep:
            ownerless = Q(instance=None) | ~Q(instance__in=ActionInstance.objects.filter(pk=OuterRef("instance")))
            old = old.alias(successor=Subquery(later[keep - 1 : keep])).filter(ownerless | Q(successor__isnull=False))
        bulk.delete(Execution.objects.filter(pk__in=pruning.unneeded(REF_KIND, old.values_list("pk", flat=True))))
        # Those that are kept would otherwise be read again by every round.
        Execution.objects.filter(pk__in=ids).update(aged_from=min(cutoff + LOOK_AGAIN, clock.now()))
        yield


@registry.pruning_rule
def prune_sent_forms() -> Iterator[None]:
    yield from pruning.in_batches(SentForm.objects.filter(sent_at__lt=pruning.ago(FORM_HISTORY)))


@receiver(post_delete, sender=ActionInstance)
def _instance_deleted(instance: ActionInstance, **_: Any) -> None:
    queue.cancel(instance.jobs())
    delete_history(instance.pk, batches=1)


@registry.internal_job("delete-action-history")
def delete_history(instance: int, batches: int = BATCHES_PER_JOB) -> None:
    """Delete some of an instance's ended executions, and leave the rest to an internal job."""
    ended = Execution.objects.filter(instance=instance).exclude(status__in=Execution.LIVE)
    for _ in islice(pruning.in_batches(ended), batches):
        pass
    if ended.exists():
        internal_jobs.later(delete_history, instance=instance)
