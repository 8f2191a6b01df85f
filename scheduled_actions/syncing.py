"""Stores the schedules declared in code, and retires those that no live cluster declares."""

import logging

from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions import renaming, signals, standing
from scheduled_actions.declarations import declared, identity
from scheduled_actions.engine import failures
from scheduled_actions.models import ActionInstance, Cluster, Trigger

log = Logger("scheduled_actions")


def start() -> None:
    store_declared()
    with standing.starting():
        answers = signals.cluster_started.send_robust(Cluster)
    for _, error in answers:
        if isinstance(error, Exception) and failures.is_shortage(error):
            raise error  # Standing work must get set up, so the start is made again.


def store_declared() -> None:
    renaming.mask_stored_names()
    for values, trigger in declared.values():
        try:
            ActionInstance.objects.store(values | {"declared": True}, trigger)
        except ValueError as error:
            log.event("schedule.refused", "%s is not stored: %s", values["name"], error, level=logging.ERROR)


def reconcile(cluster: int) -> None:
    """Follow the set of clusters. A cluster's row goes only when it stops or is found dead, never in an outage."""
    clusters = list(Cluster.objects.order_by("started_at").values_list("pk", "declared"))
    if cluster not in dict(clusters):
        return
    if clusters[-1][0] == cluster:  # One with older code may have started after us, and gone again.
        store_declared()
    wanted = {key for _, keys in clusters for key in keys}
    for pk, group, name, retired in ActionInstance.objects.filter(declared=True).values_list(
        "pk", "group", "name", "retired"
    ):
        if retired == (identity(group, name) in wanted):
            _set_retired(pk, retired=not retired)


@atomic
def _set_retired(pk: int, *, retired: bool) -> None:
    for instance in ActionInstance.objects.locked().filter(pk=pk):
        instance.retired = retired
        instance.save(update_fields=["retired"])
        for trigger in Trigger.objects.locked().filter(instance=instance):
            # The next slot is kept, so one that falls between two deploys is caught up on.
            trigger.wake_at = trigger.next_at if instance.enabled and not retired else None
            trigger.save()
        log.event(
            "schedule.retired" if retired else "schedule.returned",
            "%s is %s",
            instance,
            "retired" if retired else "back",
        )
