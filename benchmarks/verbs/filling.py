"""Fills the tables that grow with a site, by copying one row of each within the database."""

import workflows
from benchmarks.throwaway import analyze, multiply
from pulling import Poll
from pulling.models import AccountState, PollState, Pull, ScheduledPull, SyncRun, SyncState
from pulling.testing import respond
from scheduled_actions import IntervalTrigger, batch
from scheduled_actions.models import ActionInstance, Batch, Execution, Job, Trigger
from scheduled_actions.testing import drain
from tests.site.actions import quiet
from tests.site.feeds import Issues, Light
from tests.site.models import Issue
from tests.site.workflows import Listener
from workflows.models import EventId, QueuedEvent, TimelineEntry, Wait, WorkUnit

MONTH = 30 * 86_400
MONTHLY = IntervalTrigger(MONTH, start_at="2099-01-01T00:00:00Z")
# The table refuses the first, so that a run has something to retry.
RECORDS = [{"number": number, "title": "forbidden" if number == 0 else "open"} for number in range(100)]
ANSWERS = {"/a": "ok", "/gone": 404, "/issues": RECORDS}
CLEARANCE = 100_000_000  # Keeps the copies' ids away from those that the calls are given.
NUMBERED = {  # The columns that take each copy's number.
    ActionInstance: ["id", "name"],
    Trigger: ["instance_id"],
    Execution: [],
    Job: ["key"],
    Pull: ["job_id"],
    ScheduledPull: ["key"],
    PollState: ["key"],
    AccountState: ["key"],
    SyncRun: ["name"],
    SyncState: ["name"],
    Issue: ["number"],
    Batch: [],
    WorkUnit: ["id", "key", "subject_id"],
    Wait: ["unit_id", "channel"],
    TimelineEntry: ["unit_id"],
    QueuedEvent: ["key", "event_id", "channel", "number"],
    EventId: ["value"],
}


def echo(result):
    return result


def seed():
    """Store the originals: ended executions, pulls, polls, runs and batches; paused units; and work due much later."""
    veteran = ActionInstance.objects.register(name="veteran", action=quiet, trigger=MONTHLY)
    veteran.execute()
    Light.pull("/later", delay=MONTH)
    Light.pull("/a")
    Light.schedule("seed", "/a", trigger=MONTHLY)
    Poll(echo, result=True).until_true(echo).static_delay(60).execute()
    workflows.start(Listener(key="seed"), subject=veteran)
    workflows.trigger("nobody", key="seed", id="seed")
    Issues.provider.for_account("seed").configure(rate="9/s")
    with batch("seed"):
        Issues.run(account=7, repo="seed")
    with respond(ANSWERS):
        drain()


def fill(rows):
    first = ActionInstance.objects.latest("pk").pk + CLEARANCE
    for model, columns in NUMBERED.items():
        multiply(model.objects.earliest("pk"), range(first, first + rows), **dict.fromkeys(columns, "n"))
    analyze()
