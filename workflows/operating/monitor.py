"""Watches work units."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Max

from scheduled_actions.monitoring.engine import overdue, rows_without_code, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import words
from workflows.jobs import LANE
from workflows.models import QueuedEvent, WorkUnit
from workflows.work import works


class WorkflowsMonitor(Monitor):
    def problems(self) -> list[Problem]:
        return self._failed() + self._without_code()

    def _without_code(self) -> list[Problem]:
        """Only whole classes, which an index can count. `paceline check` finds missing steps too."""
        paused: Any = WorkUnit.objects.filter(status=WorkUnit.Status.PAUSED).values_list("name")
        found = [
            rows_without_code(WorkUnit, [name], count, last, **{"status": "paused", "class": name})
            for name, count, last in paused.annotate(Count("pk"), Max("pk")).order_by("name")
            if not works.find(name)
        ]
        return and_more(found[:MOST_OF_A_KIND], len(found), "missing workflow", WorkUnit, status="paused")

    def _failed(self) -> list[Problem]:
        failed: Any = WorkUnit.objects.filter(status=WorkUnit.Status.FAILED).values_list("name")
        classes = sorted(failed.annotate(Count("pk"), Max("pk")), key=lambda row: -row[2])
        latest = WorkUnit.objects.only("step", "error").in_bulk([row[2] for row in classes[:MOST_OF_A_KIND]])
        shown = [
            Problem(
                "failed_unit",
                f"{words.counted(count, f'{words.short(name)} unit')} failed",
                f"The latest, in {latest[pk].step}: {words.summary(latest[pk].error)}",
                model=WorkUnit,
                filters={"status": "failed", "class": name},
                count=count,
            )
            for name, count, pk in classes
            if pk in latest
        ]
        return and_more(shown, len(classes), "failing workflow", WorkUnit, status="failed")

    def explain(self, load: Load) -> Problem | None:
        if load.lane != LANE:
            return None
        return overdue(load, why_unserved(self.report.live, LANE), WorkUnit, status="running")

    def missing_code(self) -> list[Missing]:
        return [Missing("work units", code, count) for code, count in WorkUnit.objects.missing_code().items()]

    def metrics(self) -> Iterator[Metric]:
        units: Any = WorkUnit.objects.filter(status__in=WorkUnit.OPEN).values_list("name", "status")
        counts: Any = {(name, status): count for name, status, count in units.annotate(Count("pk"))}
        yield Metric("units", "Work units that are running, paused or failed.", counts, ("workflow", "status"))
        yield Metric("events_queued", "Events that no unit has taken.", {(): QueuedEvent.objects.count()})
