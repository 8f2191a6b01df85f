"""Watches what all the apps share: clusters, timers and queues."""

from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.db.models import Count, Min, Sum

from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, code_paths, registry
from scheduled_actions.models import Job, Throughput
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Monitor, Problem, and_more
from scheduled_actions.operating import words
from scheduled_actions.operating.waiting import RESERVED, is_busy, only_reserved_are_idle

SILENCE = "Its dispatcher is suspended, killed or cut off from the database."


def overdue(load: Load, cause: str, model: Any = None, **filters: Any) -> Problem:
    where = f"{load.lane} ({words.short(load.queue)})" if load.queue else load.lane
    title = f"Overdue {where}: {load.ready:,} ready, the oldest for {words.since(load.oldest) if load.oldest else ''}"
    return Problem("overdue", title, cause, True, model, None, filters)


def lacking_code(code: str, count: int, *, is_overdue: bool) -> Problem:
    title = f"No cluster has the code of {words.counted(count, 'job')}"
    cause = f"They need {code.replace(code_paths.AND, ' and ')}. Deploy it, give its new name an alias, or cancel them."
    return Problem("missing_code", title, cause, is_overdue)


def rows_without_code(model: Any, paths: list[str], count: int, first: int, /, **filters: Any) -> Problem:
    """For rows that have no job yet, so that no cluster has looked for their code."""
    title = f"The code of {words.counted(count, model._meta.verbose_name)} is gone"
    cause = f"{' and '.join(paths)} cannot be found. Restore the code, or give its new name an alias."
    pk, filters = (first, {}) if count == 1 else (None, filters)
    return Problem("missing_code", title, cause, False, model, pk, filters, count)


class EngineMonitor(Monitor):
    def problems(self) -> Iterator[Problem]:
        yield from self._clusters()
        yield from self._timers()
        yield from self._clock()
        stranded: Any = Job.objects.stranded().values_list("lane", "queue", "code").order_by("code")
        lacking: Counter[tuple[str, str]] = Counter()
        for lane, queue, code, count, oldest in stranded.annotate(Count("pk"), Min("due_at")):
            lacking[lane, queue] += count
            yield lacking_code(code, count, is_overdue=oldest < self.report.overdue_before)
        late = [
            self._explained(load)
            for load in self.report.loads
            if load.oldest and load.oldest < self.report.overdue_before and load.ready > lacking[load.lane, load.queue]
        ]
        for kind in ("overdue", "backlog"):
            found = [problem for problem in late if problem.kind == kind]
            yield from and_more(found[:MOST_OF_A_KIND], len(found), "late queue", None)

    def _clusters(self) -> Iterator[Problem]:
        silent = [cluster for cluster in self.report.clusters if cluster not in self.report.live]
        if self.report.live and not self.report.serving:
            title = "The only cluster is stopping" if len(self.report.live) == 1 else "Every cluster is stopping"
            cause = "What has begun may finish. Nothing else runs until one is started, with manage.py qcluster."
            yield Problem("no_cluster", title, cause, critical=True)
        elif self.report.live:
            for cluster in silent:
                yield Problem(
                    "silent_cluster", f"{cluster} has been silent for {words.since(cluster.beat_at)}", SILENCE
                )
        elif silent:
            last = max(silent, key=lambda cluster: cluster.beat_at)
            cause = f"{last} (pid {last.pid}) last beat {words.relative(last.beat_at)}. {SILENCE}"
            yield Problem("no_cluster", "No cluster is alive", cause, critical=True)
        else:
            cause = "Nothing runs until one is started, with manage.py qcluster."
            yield Problem("no_cluster", "No cluster is alive", cause, critical=True)

    def _timers(self) -> Iterator[Problem]:
        moments = [moment for timer in registry.timers if timer.can_be_overdue for moment in timer.earliest()]
        if moments and min(moments) < self.report.overdue_before:
            cause = (
                "A dispatcher is alive but has not reached it: look for a long transaction that has its row locked."
                if self.report.serving
                else why_unserved(self.report.live)
            )
            yield Problem("overdue", f"Scheduled work is overdue by {words.since(min(moments))}", cause, critical=True)

    def _clock(self) -> Iterator[Problem]:
        if (ahead := clock.seconds_ahead()) > conf().OVERDUE:
            cause = f"Work goes on, but times of day come {ahead:,.0f} s early. That shrinks by 6 minutes an hour."
            yield Problem("clock_set_back", "The database's clock was set back", cause)

    def _explained(self, load: Load) -> Problem:
        for monitor in self.report.monitors:
            if problem := monitor.explain(load):
                return problem
        return overdue(load, why_unserved(self.report.live, load.lane))

    def metrics(self) -> Iterator[Metric]:
        report, queue = self.report, ("lane", "queue")
        problems: Counter[tuple[str, ...]] = Counter()
        for problem in report.problems:
            problems[problem.kind, "critical" if problem.critical else "warning"] += problem.count
        workers: Counter[tuple[str, ...]] = Counter({("busy",): 0, ("idle",): 0})
        for cluster in report.live:
            workers.update(("busy" if is_busy(each) else "idle",) for each in cluster.workers)
        loads = {(load.lane, load.queue): load for load in report.loads}
        waits: Any = {key: (report.now - (load.oldest or report.now)).total_seconds() for key, load in loads.items()}
        yield Metric("healthy", "1 unless there is a critical problem.", {(): report.passes()})
        yield Metric("problems", "What needs attention.", problems, ("kind", "level"))
        yield Metric("clusters_alive", "Clusters whose heartbeat is within its lease.", {(): len(report.live)})
        yield Metric("workers", "The workers of live clusters.", workers, ("state",))
        yield Metric("jobs_ready", "Jobs that are due and wait.", {k: load.ready for k, load in loads.items()}, queue)
        yield Metric("jobs_running", "Jobs that are claimed.", {k: load.running for k, load in loads.items()}, queue)
        yield Metric("oldest_ready_seconds", "How long the oldest ready job has been due.", waits, queue)
        yield from self._last_minute()

    def _last_minute(self) -> Iterator[Metric]:
        end = self.report.now.replace(second=0, microsecond=0)
        rows: Any = Throughput.objects.filter(minute__gte=end - timedelta(minutes=1), minute__lt=end).values_list(
            "lane"
        )
        ended: dict[tuple[str, ...], float] = {}
        waits: dict[tuple[str, ...], float] = {}
        for lane, succeeded, failed, waited in rows.annotate(Sum("succeeded"), Sum("failed"), Sum("waited")):
            ended |= {(lane, "succeeded"): succeeded, (lane, "failed"): failed}
            waits[(lane,)] = waited / int(succeeded + failed or 1)
        yield Metric("last_minute_jobs", "Jobs that ended in the last whole minute.", ended, ("lane", "outcome"))
        yield Metric("last_minute_wait_seconds", "Their mean wait from due to started.", waits, ("lane",))


def why_unserved(live: list[Any], lane: str = "") -> str:
    if not live:
        return "No cluster is alive."
    if all(cluster.stopping for cluster in live):
        return "Every cluster is stopping, and takes no more work."
    if lane and only_reserved_are_idle([cluster for cluster in live if not cluster.stopping], lane):
        return f"The workers that may run them are busy, and {RESERVED}. Add workers."
    return "The workers that may run them are busy or stuck. See what each is doing, or add workers."
