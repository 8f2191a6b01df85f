"""Deletes old history, in batches small enough to disturb nothing."""

import time
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from scheduled_actions.engine import bulk, clock
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Cluster, MissingCode, Throughput
from scheduled_actions.engine.schema import PrimaryQuerySet

BATCH = 5000
CHART_HISTORY = 2 * 86_400

Rule = Callable[[], Iterator[None]]
rules: list[Rule] = []


def rule(function: Rule) -> Rule:
    """Register a generator that deletes what has expired, and yields after each batch."""
    rules.append(function)
    return function


def ago(seconds: float) -> datetime:
    return clock.at(clock.time() - seconds)


def in_batches(rows: PrimaryQuerySet[Any], before: Callable[[list[int]], None] | None = None) -> Iterator[None]:
    """Delete rows by primary key, batch by batch. `before` gets each batch's keys, to delete what hangs on them."""
    size = BATCH
    while size == BATCH:
        with transaction():
            ids = list(rows.locked(skip=True).values_list("pk", flat=True)[:BATCH])
            if ids and before:
                before(ids)
            bulk.delete(rows.model._base_manager.filter(pk__in=ids))
        size = len(ids)
        yield


def prune(seconds: float = float("inf")) -> bool:
    """Apply every rule, taking turns, for about this long. Return True if there is more to do."""
    deadline = time.monotonic() + seconds
    going = [function() for function in rules]
    while going := [steps for steps in going if next(steps, False) is None]:
        if time.monotonic() > deadline:
            return True
    return False


@rule
def _engine_rows() -> Iterator[None]:
    yield from in_batches(Throughput.objects.filter(minute__lt=ago(CHART_HISTORY)))
    yield from in_batches(MissingCode.objects.exclude(cluster__in=Cluster.objects.values("pk")))
