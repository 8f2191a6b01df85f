"""One query that tells the dispatcher all that is ready or falling due."""

from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet, Subquery

from scheduled_actions.engine import lanes, timers
from scheduled_actions.engine.models import Cluster, Job


class Findings(NamedTuple):
    lanes: list[str]  # Those with a job that this cluster may claim.
    timers: list[tuple[timers.Timer, float]]  # Each with its earliest time.


class Survey:
    def __init__(self, cluster: int, more_lanes: dict[str, QuerySet[Any]]) -> None:
        probes = {name: self._best_job(lane, cluster) for name, lane in lanes.registry.items()} | more_lanes
        self._lanes = list(probes)
        columns: list[Any] = [*probes.values(), *(timer.earliest() for timer in timers.registry)]
        query = Cluster.objects.filter(pk=cluster).values_list(*[Subquery(column) for column in columns]).query
        # Compiling costs ten times what running does, so it is done once.
        self._compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql = self._compiler.as_sql()

    @staticmethod
    def _best_job(lane: lanes.Lane, cluster: int) -> QuerySet[Any]:
        jobs = Job.objects.ready().filter(lane=lane.name).runnable_on(cluster)
        if (queues := lane.queues()) is not None:
            jobs = jobs.filter(queue__in=queues)
        return jobs.order_by("queue", "priority", "pk").values("pk")[:1]

    def take(self) -> Findings | None:
        """Return None if the cluster's row is gone: another has found it dead."""
        with connection.cursor() as cursor:
            cursor.execute(*self._sql)
            rows = cursor.fetchall()
        for row in self._compiler.results_iter(results=[list(rows)]):
            moments = zip(timers.registry, row[len(self._lanes) :], strict=True)
            return Findings(
                [name for name, job in zip(self._lanes, row, strict=False) if job is not None],
                [(timer, moment.timestamp()) for timer, moment in moments if moment],
            )
        return None
