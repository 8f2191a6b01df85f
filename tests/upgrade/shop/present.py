"""What the site does on the present code, once it has migrated."""

import workflows
from pulling import Request
from pulling.models import PollState, Pull, QueuedPull, ScheduledPull
from scheduled_actions.models import ActionInstance, Execution
from workflows.models import QueuedEvent, WorkUnit

from . import actions, feeds
from .workflows import Announced, AwaitPoll, Call, Payment


def carry_on():
    """Make the calls that have to find the released rows, by their ids, keys and digests."""
    feeds.Prices.ask("ready pull")  # A twin, so the two share one request.
    feeds.Conditional.ask("conditional pull")
    feeds.Prices.schedule("prices", Request("/scheduled-pull", properties={"name": "scheduled pull"}), every="45m")
    feeds.poll("waiting poll")
    Pull.objects.get(status="failed").retry()
    WorkUnit.objects.filter(status="failed").retry()
    workflows.start(Payment("paused unit"), id="paused unit")
    workflows.trigger("paid", {"amount": "100"}, key="paused unit", id="payment-1")  # This id has counted already.
    workflows.trigger("paid", {"amount": "1"}, key="paused unit")
    workflows.start(Payment("unit with a queued event"), id="unit with a queued event")


def ask_for_new_work():
    ActionInstance.objects.register(name="new", action=actions.work, parameters={"name": "new action"}).execute()
    ActionInstance.objects.register(name="broken", action=actions.work, owners=["new@example.com"]).execute()
    feeds.Prices.ask("new pull")
    feeds.Prices.ask("new post", method="POST", json={"order": 7})
    feeds.Prices.schedule("new", Request("/new-scheduled-pull", properties={"name": "new scheduled pull"}), every="1h")
    for number in range(5):
        feeds.Metered.ask("metered pull", params={"number": number})
    feeds.poll("new polled request", request=True)
    feeds.Prices.ask("account pull", account=7)
    feeds.Prices.ask("delayed account pull", account=7, delay=0.01)
    feeds.Prices.schedule("fixed", "/account-schedule", properties={"name": "account schedule"}, every="1h", account=7)
    feeds.Supplied.schedule("supplied", every="1h", account=7)
    feeds.poll("account poll", request=True, account=7)
    for work in (Announced("new step"), Call("new call"), AwaitPoll("new poll"), Payment("new payment")):
        workflows.start(work, id=work.name)
    workflows.trigger("paid", {"amount": "1"}, key="new payment")


def report():
    """Read all history and all that is still queued."""
    units = WorkUnit.objects.all()
    return {
        "executions": {
            instance.name: [[each.status, each.attempt] for each in instance.executions.order_by("pk")]
            for instance in ActionInstance.objects.all()
        },
        "results": [each.result for each in Execution.objects.all()],
        "execution errors": "\n".join(each.error for each in Execution.objects.all()),
        "execution logs": [each.log for each in Execution.objects.filter(instance__name="done action")],
        "pulls": [[each.url.rpartition("/")[2], each.status, each.http_status] for each in Pull.objects.all()],
        "queued pulls": sorted(each.request.properties["name"] for each in QueuedPull.objects.all()),
        "schedules": [each.key for each in ScheduledPull.objects.all()],
        "conditional": [feeds.Conditional.statistics().succeeded, feeds.Conditional.statistics().not_modified],
        "polls": sorted(each.status for each in PollState.objects.all()),
        "units": {unit.key: unit.status for unit in units},
        "amounts": {unit.key: unit.work.amount for unit in units.of(Payment)},
        "timelines": {unit.key: [entry.outcome for entry in unit.timeline.all()] for unit in units},
        "queued events": QueuedEvent.objects.count(),
    }
