"""Watches instances, their triggers and their queues."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from django.db.models import Count

from scheduled_actions.definitions import actions, listeners
from scheduled_actions.engine.code import AND, load_function
from scheduled_actions.engine.errors import CodeMissing
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.monitoring.engine import overdue, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import executions, words
from scheduled_actions.operating.instances import STATES
from scheduled_actions.running.order import FUNCTION, LANE, RECOVERY_LANE, Order

LOOK_BACK = 20
MOST_SERIES = 1000
WATCHED = {
    "skipping": STATES["skipping"],
    "failing": STATES["failing"] & ~STATES["skipping"],
    "broken": STATES["broken"],
}


class ActionsMonitor(Monitor):
    def problems(self) -> Iterator[Problem]:
        yield from self._instances("skipping", "instances keep being skipped", self._skipped)
        yield from self._instances("failing", "instances are failing", self._failing)
        yield from self._instances("broken", "triggers cannot fire", self._broken)
        for load in self.report.loads:
            if load.oldest and load.oldest >= self.report.overdue_before and (cause := self._unserved(load)):
                title = f"{words.counted(load.ready, 'execution')} cannot start"
                yield Problem("unserved_queue", title, cause, model=Execution, filters={"status": "queued"})

    def explain(self, load: Load) -> Problem | None:
        if load.lane != LANE:
            return None
        return overdue(load, self._unserved(load) or why_unserved(self.report.live), Execution, status="queued")

    def _unserved(self, load: Load) -> str | None:
        live = self.report.live
        if load.lane == LANE and live and not any(each.queues is None or load.queue in each.queues for each in live):
            return f'No live cluster serves the queue {load.queue}. Add it to a cluster\'s PACELINE["QUEUES"].'
        return None

    def _instances(self, state: str, what: str, describe: Callable[[Any, list[Execution]], Problem]) -> list[Problem]:
        found = ActionInstance.objects.filter(STATES["enabled"], WATCHED[state])
        first = list(found.select_related("trigger").order_by("-failing_since", "pk")[:MOST_OF_A_KIND])
        recent = executions.latest(first, LOOK_BACK)
        shown = [describe(instance, recent[instance.pk]) for instance in first]
        return and_more(shown, found.count() if first else 0, what, ActionInstance, state=state)

    def _skipped(self, instance: ActionInstance, recent: list[Execution]) -> Problem:
        cause = f"{instance.skips:,} runs in a row were skipped: an earlier run had not ended, or no worker was free."
        return Problem("skipped", f"{instance} keeps being skipped", cause, True, ActionInstance, instance.pk)

    def _failing(self, instance: Any, recent: list[Execution]) -> Problem:
        title = f"{instance} has been failing for {words.since(instance.failing_since)}"
        if failure := executions.last_failure(recent):
            cause = words.summary(failure.error) or f"It ended as {failure.status}."
            return Problem("failing", title, cause, model=Execution, pk=failure.pk)
        return Problem("failing", title, "No run has completed since.", model=ActionInstance, pk=instance.pk)

    def _broken(self, instance: ActionInstance, recent: list[Execution]) -> Problem:
        title, cause = f"The trigger of {instance} cannot fire", words.summary(instance.trigger.problem)
        return Problem("broken_schedule", title, cause, model=ActionInstance, pk=instance.pk)

    def missing_code(self) -> Iterator[Missing]:
        instances = ActionInstance.objects.filter(retired=False).only("name", "group", "action", "listeners", "retry")
        for instance in instances.order_by("group", "name").iterator():
            retry = instance.retry if isinstance(instance.retry, dict) else None
            code = Order(instance.action, "", {}, retry=retry, listeners=tuple(map(str, instance.listeners))).code()
            yield from (Missing(f"instance {instance}", path, 1) for path in _lacking(code))
        jobs = Job.objects.filter(state__in=list(Job.State), lane__in=[LANE, RECOVERY_LANE])
        for code, count in jobs.values_list("code").annotate(Count("pk")).order_by("code"):
            yield from (Missing("queued executions", path, count) for path in _lacking(code))

    def metrics(self) -> Iterator[Metric]:
        counts = ActionInstance.objects.aggregate(
            **{f"{state}_": Count("pk", filter=STATES[state]) for state in ("enabled", "disabled", "retired")}
        )
        states: Counter[tuple[str, ...]] = Counter({(name.rstrip("_"),): count for name, count in counts.items()})
        failing: Any = ActionInstance.objects.filter(STATES["enabled"], STATES["failing"]).order_by("failing_since")
        longest = failing.values_list("group", "name", "failing_since")[:MOST_SERIES]
        ages: Any = {(group, name): (self.report.now - since).total_seconds() for group, name, since in longest}
        yield Metric("instances", "Action instances.", states, ("state",))
        yield Metric("instance_failing_seconds", "How long an instance has been failing.", ages, ("group", "name"))


def _lacking(code: str) -> Iterator[str]:
    for index, path in enumerate(code.split(AND)):
        try:
            if path.startswith(FUNCTION):
                load_function(path.removeprefix(FUNCTION))
            else:
                (listeners if index else actions).get(path)
        except CodeMissing:
            yield path.removeprefix(FUNCTION)
