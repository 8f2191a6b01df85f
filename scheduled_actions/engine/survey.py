"""One query that tells a dispatcher, or `drain`, all that is ready or falling due."""

from typing import Any, NamedTuple

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import QuerySet, Subquery
from django.db.models.sql import Query

from scheduled_actions.engine import lanes, timers
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.statements import Statement, on_postgresql


class Findings(NamedTuple):
    lanes: list[str]  # Those with a job that this cluster may claim, and the further probes that found a row.
    timers: list[tuple[timers.Timer, float]]  # Each with its earliest time.


class Survey:
    def __init__(self, cluster: int, more_probes: dict[str, QuerySet[Any]], *, prepared: bool = False) -> None:
        probes = {name: self._best_job(lane, cluster) for name, lane in lanes.registry.items()} | more_probes
        self._names = list(probes)
        columns: list[Any] = [*probes.values(), *(timer.earliest() for timer in timers.registry)]
        query = Query(None)
        for index, column in enumerate(columns):
            query.add_annotation(Subquery(column), f"found_{index}")
        # Compiling costs ten times what running does, so it is done once.
        self._compiler = query.get_compiler(DEFAULT_DB_ALIAS)
        self._sql = self._compiler.as_sql()
        self._statement = None
        if prepared and on_postgresql():  # And planning costs twice what running does.
            text = connection.ops.compose_sql(*self._sql)  # type: ignore[attr-defined]
            self._statement = None if "%" in text else Statement("survey", text, by_index=True)

    @staticmethod
    def _best_job(lane: lanes.Lane, cluster: int) -> QuerySet[Any]:
        jobs = Job.objects.ready().filter(lane=lane.name).runnable_on(cluster)
        if (queues := lane.queues()) is not None:
            jobs = jobs.filter(queue__in=queues)
        return jobs.order_by("queue", "priority", "pk").values("pk")[:1]

    def take(self) -> Findings:
        if self._statement:
            rows = self._statement()
        else:
            with connection.cursor() as cursor:
                cursor.execute(*self._sql)
                rows = list(cursor.fetchall())
        (row,) = self._compiler.results_iter(results=[rows])
        moments = zip(timers.registry, row[len(self._names) :], strict=True)
        return Findings(
            [name for name, found in zip(self._names, row, strict=False) if found is not None],
            [(timer, moment.timestamp()) for timer, moment in moments if moment],
        )
