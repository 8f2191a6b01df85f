"""Watches work units."""

from collections.abc import Iterator
from typing import Any

from django.db.models import Count, Max

from scheduled_actions.monitoring.engine import overdue, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import words
from workflows.models import QueuedEvent, WorkUnit
from workflows.sql import LANE


class WorkflowsMonitor(Monitor):
    def problems(self) -> list[Problem]:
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
        return and_more(shown, len(classes), "classes have failed units", WorkUnit, status="failed")

    def explain(self, load: Load) -> Problem | None:
        return overdue(load, why_unserved(self.report.live), WorkUnit, status="running") if load.lane == LANE else None

    def missing_code(self) -> list[Missing]:
        return [Missing("work units", code, count) for code, count in WorkUnit.objects.missing_code().items()]

    def metrics(self) -> Iterator[Metric]:
        units: Any = WorkUnit.objects.filter(status__in=WorkUnit.OPEN).values_list("name", "status")
        counts: Any = {(name, status): count for name, status, count in units.annotate(Count("pk"))}
        yield Metric("units", "Work units that are running, paused or failed.", counts, ("workflow", "status"))
        yield Metric("events_queued", "Events that no unit has taken.", {(): QueuedEvent.objects.count()})
