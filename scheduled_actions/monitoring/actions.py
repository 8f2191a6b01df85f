"""Watches instances, their triggers and their queues."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from django.db.models import Count, Min

from scheduled_actions.definitions import actions, listeners
from scheduled_actions.engine import CodeMissing, code_paths
from scheduled_actions.jobs import EXECUTION_LANES, FUNCTION, TASK
from scheduled_actions.models import ActionInstance, Execution, Job, PausedQueue
from scheduled_actions.monitoring.engine import overdue, rows_without_code, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Metric, Missing, Monitor, Problem, and_more
from scheduled_actions.operating import executions, words
from scheduled_actions.operating.instances import STATES
from scheduled_actions.operating.waiting import NAMED_QUEUES, clusters_for
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.tasks import loading

LOOK_BACK = 20
MOST_SERIES = 1000
WATCHED = {
    "skipping": STATES["skipping"],
    "failing": STATES["failing"] & ~STATES["skipping"],
    "broken": STATES["broken"],
}


class ActionsMonitor(Monitor):
    def problems(self) -> Iterator[Problem]:
        yield from self._instances("skipping", "skipped instance", self._skipped)
        yield from self._instances("failing", "failing instance", self._failing)
        yield from self._instances("broken", "broken trigger", self._broken)
        yield from self._without_code()
        for name in self._paused:
            waiting = sum(load.ready for load in self.report.loads if load.lane in NAMED_QUEUES and load.queue == name)
            advice = f'{words.counted(waiting, "execution")} due. To go on: manage.py actions resume "{name}"'
            yield Problem(
                "paused_queue", f"The queue {name} is paused", advice, model=Execution, filters={"status": "queued"}
            )
        for load in self.report.loads:
            if load.oldest and load.oldest >= self.report.overdue_before and (cause := self._unserved(load)):
                title = f"{words.counted(load.ready, 'execution')} cannot start"
                yield Problem("unserved_queue", title, cause, model=Execution, filters={"status": "queued"})

    def explain(self, load: Load) -> Problem | None:
        if load.lane not in NAMED_QUEUES:
            return None
        if load.queue in self._paused:
            return Problem("paused_queue", "", "")  # It is not overdue, and `problems` has named it.
        cause = self._unserved(load) or why_unserved(self.report.live, load.lane)
        return overdue(load, cause, Execution, status="queued")

    @cached_property
    def _paused(self) -> list[str]:
        return sorted(PausedQueue.objects.values_list("name", flat=True))

    def _unserved(self, load: Load) -> str | None:
        serving = self.report.serving
        if load.lane in NAMED_QUEUES and serving and not clusters_for(serving, load.queue):
            return f'No live cluster serves the queue {load.queue}. Add it to a cluster\'s PACELINE["QUEUES"].'
        return None

    def _instances(self, state: str, noun: str, describe: Callable[[Any, list[Execution]], Problem]) -> list[Problem]:
        found = ActionInstance.objects.filter(STATES["enabled"], WATCHED[state])
        brief = found.select_related("trigger").only("name", "group", "skips", "failing_since", "trigger__problem")
        first = list(brief.order_by("-failing_since", "pk")[:MOST_OF_A_KIND])
        recent = executions.latest(first, LOOK_BACK)
        shown = [describe(instance, recent[instance.pk]) for instance in first]
        return and_more(shown, found.count() if first else 0, noun, ActionInstance, state=state)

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

    def _without_code(self) -> list[Problem]:
        enabled = ActionInstance.objects.filter(STATES["enabled"])
        kinds = enabled.values_list("action", "listeners").annotate(Count("pk"), Min("pk")).order_by("action")
        found = []
        for action, own_listeners, count, first in kinds:
            lacking = [] if actions.find(action) else [action]
            if lacking := lacking + [str(path) for path in own_listeners if not listeners.find(str(path))]:
                found.append(rows_without_code(ActionInstance, lacking, count, first, q=action))
        return and_more(found[:MOST_OF_A_KIND], len(found), "missing action", ActionInstance)

    def missing_code(self) -> Iterator[Missing]:
        instances = ActionInstance.objects.filter(retired=False).only("name", "group", "action", "listeners", "retry")
        for instance in instances.order_by("group", "name").in_pages():
            retry = instance.retry if isinstance(instance.retry, dict) else None
            paths = tuple(map(str, instance.listeners))
            code = ExecutionPayload(instance.action, "", {}, retry=retry, listeners=paths).code()
            yield from (Missing(f"instance {instance}", path, 1) for path in _lacking(code))
        jobs = Job.objects.filter(state__in=list(Job.State), lane__in=EXECUTION_LANES)
        for code, count in jobs.count_rare("code", is_wanted=lambda code: any(_lacking(code))):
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
    for index, path in enumerate(code.split(code_paths.AND)):
        try:
            if path.startswith(FUNCTION):
                code_paths.load_function(path.removeprefix(FUNCTION))
            elif path.startswith(TASK):
                loading.load(path.removeprefix(TASK))
            else:
                (listeners if index else actions).get(path)
        except CodeMissing:
            yield path.removeprefix(FUNCTION).removeprefix(TASK)
