"""Decides what is wrong. The overview, `paceline status`, the health view and the metrics all ask here."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, NamedTuple

from django.apps import apps
from django.db.models import Count, Min, Model
from django.utils.module_loading import import_string

from scheduled_actions.conf import conf
from scheduled_actions.engine import clock
from scheduled_actions.models import Cluster, Job
from scheduled_actions.operating import words
from scheduled_actions.operating.waiting import Waits

MOST_OF_A_KIND = 5


@dataclass(frozen=True)
class Problem:
    """Something for a person to look at. A critical one means that work is not being run."""

    kind: str
    title: str
    cause: str
    critical: bool = False
    model: type[Model] | None = None  # With `pk` or `filters`: where the admin shows more.
    pk: int | None = None
    filters: Mapping[str, Any] = field(default_factory=dict)
    count: int = 1  # The rows that it stands for.


@dataclass
class Load:
    """The jobs of one queue that run or could."""

    lane: str
    queue: str
    running: int = 0
    ready: int = 0
    oldest: datetime | None = None  # When the longest-waiting ready job fell due.


class Missing(NamedTuple):
    """Stored rows that name code which this process does not have."""

    what: str
    code: str
    rows: int


class Metric(NamedTuple):
    name: str
    help: str
    samples: Mapping[tuple[str, ...], float]
    labels: tuple[str, ...] = ()
    counter: bool = False


class Monitor:
    """An app's part in monitoring. Its `AppConfig` lists the dotted paths of its own in `paceline_monitors`."""

    def __init__(self, report: "Report") -> None:
        self.report = report

    def problems(self) -> Iterable[Problem]:
        return ()

    def regroup(self, all_loads: list[Load]) -> list[Load]:
        """Return the loads of all apps, with those of this one as people should see them."""
        return all_loads

    def explain(self, load: Load) -> Problem | None:
        """Say why a queue of this app's has waited too long, if it can tell."""
        return None

    def waits(self, jobs: list[Job]) -> Mapping[int, str | None]:
        """Say, by job id, what those of these jobs wait for that only this app can explain."""
        return {}

    def missing_code(self) -> Iterable[Missing]:
        return ()

    def metrics(self) -> Iterable[Metric]:
        return ()


class Report:
    """How things stand at one moment. Each part is read once, when it is first asked for."""

    def __init__(self) -> None:
        self.now = clock.now()
        self.overdue_before = self.now - timedelta(seconds=conf().OVERDUE)
        paths = [path for app in apps.get_app_configs() for path in getattr(app, "paceline_monitors", ())]
        self.monitors: list[Monitor] = [import_string(path)(self) for path in paths]

    @cached_property
    def problems(self) -> list[Problem]:
        found = [problem for monitor in self.monitors for problem in monitor.problems()]
        return sorted(found, key=lambda problem: (not problem.critical, problem.kind != "no_cluster"))

    @property
    def status(self) -> str:
        return "ok" if not self.problems else "critical" if self.problems[0].critical else "warning"

    def passes(self, *, strict: bool = False) -> bool:
        return self.status == "ok" or (self.status == "warning" and not strict)

    @cached_property
    def clusters(self) -> list[Cluster]:
        return list(Cluster.objects.defer("declared").order_by("started_at"))

    @cached_property
    def live(self) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.alive]

    @cached_property
    def serving(self) -> list[Cluster]:
        """The clusters that take new work."""
        return [cluster for cluster in self.live if not cluster.stopping]

    def state_of(self, cluster: Cluster) -> str:
        return "silent" if cluster not in self.live else "stopping" if cluster.stopping else "alive"

    @cached_property
    def loads(self) -> list[Load]:
        loads: dict[tuple[str, str], Load] = {}
        jobs = Job.objects.filter(state__in=[Job.State.READY, Job.State.RUNNING]).values_list("state", "lane", "queue")
        for state, lane, queue, count, oldest in jobs.annotate(Count("pk"), Min("due_at")):
            load = loads.setdefault((lane, queue), Load(lane, queue))
            if state == Job.State.READY:
                load.ready, load.oldest = count, oldest
            else:
                load.running = count
        shown = list(loads.values())
        for monitor in self.monitors:
            shown = monitor.regroup(shown)
        return sorted(shown, key=lambda load: (load.lane, load.queue))

    def waits(self, jobs: list[Job]) -> dict[int, str | None]:
        """Say, by job id, what each of these jobs waits for. None means that it is running."""
        waits = Waits()
        causes = {job.pk: waits.of(job) for job in jobs}
        for monitor in self.monitors:
            causes.update(monitor.waits(jobs))
        return causes

    def missing_code(self) -> list[Missing]:
        return [missing for monitor in self.monitors for missing in monitor.missing_code()]

    def metrics(self) -> list[Metric]:
        return [metric for monitor in self.monitors for metric in monitor.metrics()]


def and_more(shown: list[Problem], total: int, noun: str, model: type[Model] | None, **filters: Any) -> list[Problem]:
    """Follow the first few problems of a kind with one that stands for the rest."""
    if (rest := total - len(shown)) <= 0 or not shown:
        return shown
    last, title = shown[-1], words.counted(rest, f"more {noun}")
    return [*shown, Problem(last.kind, title, "", last.critical, model, None, filters, rest)]
