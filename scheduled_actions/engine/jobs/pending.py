"""One query that tells a dispatcher, or `drain`, which lanes have ready jobs and when each timer is next due."""

from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import QuerySet

from scheduled_actions.engine import registry
from scheduled_actions.engine.db import backend
from scheduled_actions.engine.db.django_internals import sql_of
from scheduled_actions.engine.execution.lanes import Lane
from scheduled_actions.engine.jobs.timers import Timer
from scheduled_actions.engine.models import Job


class PendingWork(NamedTuple):
    lanes: list[str]  # Those with a job that this cluster may claim, and the further probes that found a row.
    timers: list[tuple[Timer, float]]  # Each with its earliest time.


class PendingWorkQuery:
    """Its SQL is built once, since the ORM takes several times longer to build it than the database does to run it.

    `more_probes` are queries for one value each, by name. `prepared` is for callers outside any transaction.
    """

    def __init__(self, cluster: int, more_probes: dict[str, QuerySet[Any]], *, prepared: bool = False) -> None:
        probes = {name: _any_job(lane, cluster) for name, lane in registry.lanes.items()} | more_probes
        self._names = list(probes)
        queries = [*probes.values(), *(timer.earliest() for timer in registry.timers)]
        subqueries = [sql_of(query) or ("NULL", ()) for query in queries]
        text = "SELECT " + ", ".join(f"({text})" for text, _ in subqueries)
        parameters = [value for _, values in subqueries for value in values]
        self._fetch = backend().repeated_query(text, parameters, prepared=prepared)

    def run(self) -> PendingWork:
        (row,) = self._fetch()
        found, moments = row[: len(self._names)], row[len(self._names) :]
        return PendingWork(
            [name for name, value in zip(self._names, found, strict=True) if value is not None],
            [(timer, _seconds(moment)) for timer, moment in zip(registry.timers, moments, strict=True) if moment],
        )


def _any_job(lane: Lane, cluster: int) -> QuerySet[Any]:
    jobs = Job.objects.ready().filter(lane=lane.name).runnable_on(cluster)
    if (queues := lane.queues()) is not None:
        jobs = jobs.filter(queue__in=queues)
    if (paused := lane.paused_queues()) is not None:
        jobs = jobs.exclude(queue__in=paused)
    return jobs.order_by("queue", "priority", "pk").values("pk")[:1]  # The order keeps the planner on the index.


def _seconds(value: datetime | str) -> float:
    """Read a time as a driver gives it: perhaps as text, and perhaps without the connection's time zone."""
    moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    return (moment if moment.tzinfo else moment.replace(tzinfo=connection.timezone)).timestamp()
