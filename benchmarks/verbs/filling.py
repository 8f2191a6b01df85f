"""Fills the tables that grow with a site, by copying one row of each within the database."""

import workflows
from benchmarks.throwaway import analyze, multiply
from pulling import Poll
from pulling.models import PollState, Pull, ScheduledPull
from pulling.testing import respond
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.testing import drain
from tests.site.actions import quiet
from tests.site.feeds import Light
from tests.site.workflows import Listener
from workflows.models import EventId, QueuedEvent, TimelineEntry, Wait, WorkUnit

MONTH = 30 * 86_400
MONTHLY = IntervalTrigger(MONTH, start_at="2099-01-01T00:00:00Z")
CLEARANCE = 100_000_000  # Keeps the copies' ids away from those that the calls are given.
NUMBERED = {  # The columns that take each copy's number.
    ActionInstance: ["id", "name"],
    Trigger: ["instance_id"],
    Execution: [],
    Job: ["key"],
    Pull: ["job_id"],
    ScheduledPull: ["key"],
    PollState: ["key"],
    WorkUnit: ["id", "key", "subject_id"],
    Wait: ["unit_id", "channel"],
    TimelineEntry: ["unit_id"],
    QueuedEvent: ["key", "event_id", "channel", "number"],
    EventId: ["value"],
}


def echo(result):
    return result


def seed():
    """Store the originals: ended executions, pulls and polls; paused units; and schedules and pulls due much later."""
    veteran = ActionInstance.objects.register(name="veteran", action=quiet, trigger=MONTHLY)
    veteran.execute()
    Light.pull("/later", delay=MONTH)
    Light.pull("/a")
    Light.schedule("seed", "/a", trigger=MONTHLY)
    Poll(echo, result=True).until_true(echo).static_delay(60).execute()
    workflows.start(Listener(key="seed"), subject=veteran)
    workflows.trigger("nobody", key="seed", id="seed")
    with respond({"/a": "ok"}):
        drain()


def fill(rows):
    first = ActionInstance.objects.latest("pk").pk + CLEARANCE
    for model, columns in NUMBERED.items():
        multiply(model.objects.earliest("pk"), range(first, first + rows), **dict.fromkeys(columns, "n"))
    analyze()
