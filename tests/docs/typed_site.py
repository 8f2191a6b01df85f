"""A site's code over all four apps, for mypy to read. It is never run. Each `type: ignore` is a mistake to catch."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, assert_type

import workflows
from logging_json import Logger
from pulling import Credentials, Feed, Poll, Priority, Provider, Receipt, Request, Response
from pulling.models import PollState, QueuedPull, ScheduledPull
from scheduled_actions import Action, CronTrigger, ExecutionContext, IntervalTrigger, Retry, action, command
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.testing import now
from workflows import Event, Pause, Work
from workflows.models import WorkUnit


class ProcessItems(Action):
    async def execute(self, context: ExecutionContext) -> None:
        assert_type(context.parameters, dict[str, Any])
        assert_type(context.scheduled_for, datetime)
        assert_type(context.execution, Execution)
        assert_type(context.log.component("items").event_id(1, provider=2), Logger)


@action(trigger=IntervalTrigger(600), retry=Retry(times=2, when=ConnectionError))
def count_items(context: ExecutionContext) -> int:
    return context.attempt


def schedule_actions(context: ExecutionContext) -> None:
    assert_type(count_items(context), int)
    assert_type(CronTrigger("@daily").next_after(now()), datetime | None)
    instance = ActionInstance.objects.register(name="items", action=ProcessItems)
    assert_type(instance.execute(), Execution)
    assert_type(instance.executions.get(), Execution)
    assert_type(instance.trigger.next_at, datetime | None)
    CronTrigger("@daily", tims=3)  # type: ignore[call-arg]
    command("check", timout=3)  # type: ignore[call-arg]


class Sportsdata(Provider):
    rate = ("500/s", "100000/d")
    connect_timeout = timedelta(seconds=5)

    def credentials(self) -> Credentials:
        return Credentials(headers={"X-Api-Key": "key"}, ttl=60)


class LiveScores(Feed):
    provider = Sportsdata
    priority = Priority.HIGHEST
    retry = None

    def on_response(self, response: Response) -> None:
        assert_type(response.status, int)
        assert_type(response.text, str)
        assert_type(response.request, Request)


def pull() -> None:
    assert_type(LiveScores.pull_many(["/a", Request("/b", method="POST")]), list[Receipt])
    assert_type(LiveScores.schedule("a", "/a", every=2), ScheduledPull)
    assert_type(LiveScores.statistics().last_success_at, datetime | None)
    assert_type(QueuedPull.objects.filter(feed=LiveScores).cancel(), int)
    LiveScores.pull("/a", propertes={})  # type: ignore[call-arg]


@dataclass
class Export(Work):
    url: str

    def start(self) -> Pause:
        poll = Poll(LiveScores.request(self.url)).until_true(bool).static_delay(30).execute()
        assert_type(poll, PollState)
        return self.pause_for(poll, then=self.ended).or_for("withdrawn", then=self.ended).or_after(60, then=self.ended)

    def ended(self, event: Event) -> None:
        assert_type(event.key, str | None)


def export() -> WorkUnit:
    unit = workflows.start(Export("/export"))
    assert_type(unit.work, Export)
    assert_type(WorkUnit.objects.of(Export).get().work, Work)
    assert_type(unit.timeline.count(), int)
    workflows.start(Export)  # type: ignore[type-var]
    return unit
