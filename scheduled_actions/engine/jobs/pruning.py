"""Deletes old history, in batches small enough to disturb nothing."""

import time
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from scheduled_actions.engine import clock, registry
from scheduled_actions.engine.db import bulk, transaction
from scheduled_actions.engine.jobs.refs import Ref
from scheduled_actions.engine.models import Cluster, MissingCode, Throughput
from scheduled_actions.engine.schema import PrimaryQuerySet

BATCH = 5000
CHART_HISTORY = 2 * 86_400


def ago(seconds: float) -> datetime:
    return clock.at(clock.time() - seconds)


def in_batches(
    rows: PrimaryQuerySet[Any], before: Callable[[list[int]], None] | None = None, *, ref_kind: str | None = None
) -> Iterator[None]:
    """Delete rows by primary key, batch by batch. `before` gets each batch's keys, to delete what hangs on them.

    Give the `ref_kind` of rows that other work can wait for, to keep those that such work still needs.
    """
    size, kept = BATCH, 0
    while size == BATCH:
        with transaction():
            found = list(rows.locked(skip=True).values_list("pk", flat=True)[kept : kept + BATCH])
            ids = unneeded(ref_kind, found) if ref_kind else found
            if ids and before:
                before(ids)
            bulk.delete(rows.model._base_manager.filter(pk__in=ids))
        size, kept = len(found), kept + len(found) - len(ids)
        yield


def unneeded(ref_kind: str, ids: Iterable[int]) -> list[int]:
    """Leave out the rows whose ends or results other work has yet to read."""
    refs = {str(Ref(ref_kind, pk)): pk for pk in ids}
    needed = {ref for keeper in registry.keepers if refs for ref in keeper(set(refs))}
    return [pk for ref, pk in refs.items() if ref not in needed]


def prune(seconds: float = float("inf")) -> bool:
    """Apply every rule, taking turns, for about this long. Return True if there is more to do."""
    deadline = time.monotonic() + seconds
    going = [function() for function in registry.pruning_rules]
    while going := [steps for steps in going if next(steps, False) is None]:
        if time.monotonic() > deadline:
            return True
    return False


@registry.pruning_rule
def _engine_rows() -> Iterator[None]:
    yield from in_batches(Throughput.objects.filter(minute__lt=ago(CHART_HISTORY)))
    yield from in_batches(MissingCode.objects.exclude(cluster__in=Cluster.objects.values("pk")))
