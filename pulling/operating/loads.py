"""Sums up the queues of a provider's accounts, which are too many to show, and whose names are customers'."""

from typing import Any

from django.db.models import Count, QuerySet, Value
from django.db.models.functions import Left, StrIndex
from django.db.models.lookups import GreaterThan

from pulling.queues import ACCOUNT_LANE, LANE, LANES, SEPARATOR, provider_in, turn_queue_of
from scheduled_actions.models import Job
from scheduled_actions.monitoring.health import Load


def by_provider(loads: list[Load]) -> list[Load]:
    """Give each provider one load in each lane. It counts the pulls that are due, and no turns.

    An account's pull may rightly be held for days. So in the accounts' lane, `oldest` is that of the turns that are
    ready, which a working cluster soon takes or puts off.
    """
    held = of_accounts(Job.objects.filter(state=Job.State.HELD, lane=ACCOUNT_LANE))
    summed = {(ACCOUNT_LANE, name): Load(ACCOUNT_LANE, name, ready=count) for name, count in held.items()}
    turns = {load.queue: load for load in loads if load.lane == LANE and load.queue.endswith(SEPARATOR)}
    for load in loads:
        if load.lane in LANES and load is not turns.get(load.queue):
            key = load.lane, provider_in(load.queue)
            total = summed.setdefault(key, Load(*key))
            total.running, total.ready = total.running + load.running, total.ready + load.ready
            total.oldest = min(filter(None, (total.oldest, load.oldest)), default=None)
    for total in summed.values():
        if total.lane == ACCOUNT_LANE:
            line = turns.get(turn_queue_of(total.queue))
            total.oldest = line.oldest if line and total.ready else None
    return [*(load for load in loads if load.lane not in LANES), *summed.values()]


def of_accounts(jobs: QuerySet[Any]) -> dict[str, int]:
    """Count, for each provider, those of these jobs that are its accounts'."""
    end = StrIndex("queue", Value(SEPARATOR))
    named = jobs.filter(GreaterThan(end, 0)).annotate(provider=Left("queue", end - 1))
    return dict(named.values_list("provider").annotate(Count("pk")))
