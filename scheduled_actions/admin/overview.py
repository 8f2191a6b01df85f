"""The first page to open: what is wrong and why, then what is going on."""

from typing import Any

from django.http import HttpRequest

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import ReportAdmin
from scheduled_actions.admin.throughput import throughput
from scheduled_actions.engine import code_paths
from scheduled_actions.models import Job
from scheduled_actions.monitoring import access
from scheduled_actions.monitoring.health import Problem, Report
from scheduled_actions.operating import words
from scheduled_actions.operating.waiting import is_busy


class OverviewAdmin(ReportAdmin):
    body = "paceline/overview.html"

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return access.may_watch(request.user)

    def report(self, request: HttpRequest) -> dict[str, Any]:
        report = Report()
        return {
            "title": "Overview",
            "refresh": "3000",
            "report": report,
            "as_of": widgets.stamp(report.now),
            "problems": [self._shown(request, problem) for problem in report.problems],
            "to_look_at": sum(problem.count for problem in report.problems),
            "clusters": self._clusters(report),
            "queues": self._queues(report),
            "charts": throughput(request, self._failures),
            "panels": [
                panel
                for other in self.operator_admins()
                if other.has_view_permission(request)
                for panel in other.panels(request).items()
                if panel[1]
            ],
        }

    def _shown(self, request: HttpRequest, problem: Problem) -> dict[str, Any]:
        """The cause may quote a row, so it is for those who may view the row."""
        allowed = problem.model is None or self.may_view(request, problem.model)
        return {
            "critical": problem.critical,
            "title": problem.title,
            "cause": widgets.linked(problem.cause) if allowed else "",
            "url": allowed and problem.model and self.url(problem.model, problem.pk, **problem.filters),
        }

    def _failures(self, lane: str, hours: int) -> tuple[str | None, str]:
        for other in self.operator_admins():
            if lane in other.failures:
                filters, found = other.failures[lane]
                return self.url(other.model, **filters, since=f"{hours}h"), found
        return None, ""

    def _queues(self, report: Report) -> str | None:
        rows = [
            (
                widgets.noted(load.lane, widgets.code(load.queue)),
                f"{load.running:,}",
                f"{load.ready:,}",
                words.since(load.oldest) if load.oldest else widgets.NOTHING,
            )
            for load in sorted(report.loads, key=lambda load: -load.ready)[:12]
        ]
        return widgets.table(["Queue", "Running", "Ready", "Longest wait"], rows)

    def _clusters(self, report: Report) -> list[dict[str, Any]]:
        held = [worker["jobs"][0] for cluster in report.clusters for worker in cluster.workers if worker["jobs"]]
        jobs = Job.objects.only("code", "ref").in_bulk([0, *held])
        return [
            {
                "title": cluster,
                "state": widgets.pill(report.state_of(cluster)),
                "note": f"pid {cluster.pid}, up {words.since(cluster.started_at)}, last beat "
                f"{words.relative(cluster.beat_at)}, {', '.join(cluster.queues or ()) or 'all queues'}",
                "workers": [self._worker(worker, jobs) for worker in cluster.workers] if cluster.alive else [],
            }
            for cluster in report.clusters
        ]

    def _worker(self, worker: dict[str, Any], jobs: dict[int, Any]) -> dict[str, Any]:
        job = jobs.get(worker["jobs"][0]) if worker["jobs"] else None
        busy = is_busy(worker)
        doing = widgets.link(self._url_of_job(job), widgets.code(job.code.partition(code_paths.AND)[0])) if job else ""
        return {
            "pid": str(worker["pid"]),
            "lane": worker["lane"] or f"pid {worker['pid']}",
            "tone": "busy" if busy else "quiet",
            "doing": doing or ("working" if busy else "idle"),
            "span": words.span(worker["seconds"]) if worker["seconds"] else "",
        }

    def _url_of_job(self, job: Job) -> str | None:
        for other in self.operator_admins():
            if (pk := other.pk_in(job.ref)) is not None:
                return self.url(other.model, pk)
        return None
