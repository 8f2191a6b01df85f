"""Stores every kind of row. It runs on the released code alone, so its private names must not follow a rename."""

import time
from datetime import timedelta
from importlib import import_module
from pathlib import Path
from unittest import mock

import workflows
from pulling import Request
from pulling.models import FeedState, PollState, Pull, Tally
from scheduled_actions import Concurrency, CronTrigger, IntervalTrigger, OnceTrigger, Retry
from scheduled_actions.models import ActionInstance, Job
from workflows.models import WorkUnit

from . import actions, feeds
from .models import Write
from .workflows import Announced, AwaitPoll, Call, Payment, RetriedStep, Sleep, Step

clock, lanes, pruning = (import_module(f"scheduled_actions.engine.{name}") for name in ("clock", "lanes", "pruning"))


def set_the_clock_back():
    """Run an hour ago. Work that is put off for half an hour then waits here, and is due for the present code."""
    read = clock._read

    def read_an_hour_ago():
        error, offset = read()
        return error, offset - 3600

    clock._read = read_an_hour_ago
    # A mail would otherwise stop waiting for its retry after 15 s, which a slow machine may take to store the rest.
    chores = import_module("scheduled_actions.engine.chores")
    chores.RETRY = Retry(times=30, delay="30m")
    # When the shift that hangs in a mail is asked to leave, a second one would start and run the jobs behind it.
    chores.ChoreLane.most_shifts = lambda lane: 0 if Path("running mail").exists() else 1


def wait_for(fact):
    deadline = time.monotonic() + 60
    while not fact():
        assert time.monotonic() < deadline, list(Job.objects.values_list("code", "state", "payload"))
        time.sleep(0.02)


def wait_until_running(*names):
    wait_for(lambda: all(Path(name).exists() for name in names))


def wait_until_idle(jobs):
    wait_for(lambda: not jobs.exclude(state=Job.State.WAITING).exclude(code__endswith=".Throttled").exists())


def register(name, **options):
    return ActionInstance.objects.register(name=name, action=actions.work, parameters={"name": name}, **options)


def start(work, name, **fields):
    return workflows.start(work(name, **fields), id=name)


def work_beside_a_cluster():
    store_ended_and_waiting_work()
    wait_until_idle(Job.objects.all())
    store_internal_jobs()
    store_running_work()


def store_ended_and_waiting_work():
    soon = clock.now() + timedelta(minutes=30)
    register("done action").execute()
    register("waiting action").execute(delay="30m")
    register("retrying action", retry=Retry(times=1, delay="30m", when=actions.is_our_error)).execute()
    register("failed action 1", owners=["retrying@example.com"]).execute()
    register("once action", trigger=OnceTrigger(soon))
    register("interval action", trigger=IntervalTrigger("45m"))
    register("cron action", trigger=CronTrigger(f"{soon.minute} {soon.hour} * * *"))
    register("disabled action", trigger=OnceTrigger(soon)).disable()
    deleted = register("deleted action", concurrency=Concurrency.ALLOW)
    for _ in range(3):
        deleted.execute()

    for name in ("done pull", "retrying pull", "failed pull"):
        feeds.Prices.ask(name)
    feeds.Prices.ask("waiting pull", delay="30m")
    feeds.Prices.schedule("prices", Request("/scheduled-pull", properties={"name": "scheduled pull"}), every="45m")
    feeds.Conditional.ask("conditional pull")
    feeds.Throttled.ask("throttled pull")
    for number in (1, 2):
        feeds.Metered.ask("metered pull", params={"number": number})

    for name in ("done poll", "waiting poll", "retrying poll"):
        feeds.poll(name)
    feeds.poll("waiting polled request", request=True)

    start(Step, "done step")
    start(Step, "failed step")
    start(RetriedStep, "retrying step")
    start(Sleep, "waiting step")
    start(Call, "failed call")
    start(Payment, "paused unit")
    start(Payment, "unit with an unmatched event")
    start(AwaitPoll, "waiting awaited poll")
    start(AwaitPoll, "abandoned poll", delay="10h")
    workflows.trigger("paid", {"amount": "2"}, key="unit with a queued event", id="payment-1", expires="1d")
    wait_for(lambda: Pull.objects.filter(url__endswith="/scheduled-pull").exists())
    wait_for(lambda: Job.objects.filter(code__endswith=".Throttled", snoozes__gte=1).exists())
    wait_for(lambda: Write.objects.filter(name__in=["declared action", "interval action"]).count() == 2)
    wait_for(lambda: WorkUnit.objects.filter(status="failed").count() == 2)
    wait_for(lambda: PollState.objects.filter(iteration__gt=0).count() == 6)


def store_internal_jobs():
    """A cluster runs one internal job at a time, so those that come after the mail that hangs stay in the queue."""
    register("failed action 2", owners=["running@example.com"]).execute()
    wait_until_running("running mail")
    register("failed action 3", owners=["ready@example.com"]).execute()
    feeds.Stale.ask("stale pull")
    start(Announced, "announced step")
    with mock.patch.object(pruning, "BATCH", 1):  # Only a history of more than one batch is left to a job.
        ActionInstance.objects.get(name="deleted action").delete()
    with mock.patch.dict(lanes.registry, clear=True):  # A process that cannot cancel the poll leaves that to a job.
        WorkUnit.objects.get(key="abandoned poll").cancel()
    make_the_feed_stale()
    wait_until_idle(Job.objects.exclude(lane="chores"))


def make_the_feed_stale():
    wait_for(lambda: feeds.Stale.statistics().last_success_at)
    wait_for(lambda: FeedState.objects.filter(check_at__gt=clock.now()).exists())
    long_ago = clock.now() - timedelta(days=2)
    Tally.objects.filter(feed=feeds.Stale.dotted_path).update(last_success_at=long_ago)
    FeedState.objects.update(watched_since=long_ago, check_at=long_ago)
    wait_for(lambda: FeedState.objects.filter(stale_since__isnull=False).exists())


def store_running_work():
    register("running action", retry=Retry(times=1, delay=0)).execute()
    register("running action with no retry", listener=actions.Listener).execute()
    register("running action to replace", concurrency=Concurrency.REPLACE).execute()
    start(Call, "running call")
    feeds.Prices.ask("running pull")
    feeds.Prices.ask("running post", method="POST", json={"order": 7})
    feeds.poll("running polled request", request=True)
    wait_until_running("running pull", "running post", "running polled request")
    feeds.poll("running poll")
    wait_until_running("running action", "running action with no retry", "running action to replace")
    wait_until_running("running poll", "running call")
    start(Step, "running step")  # Last, because on SQLite a step blocks every other writer.
    wait_until_running("running step")


def work_with_no_cluster():
    """Queue what a live cluster would have taken at once."""
    register("ready action").execute()
    ActionInstance.objects.get(name="running action to replace").execute(parameters={"name": "held action"})
    feeds.Prices.ask("ready pull")
    feeds.DisabledSupplier.disable()
    feeds.Disabled.ask("disabled pull")
    for number in (3, 4, 5):
        feeds.Metered.ask("metered pull", params={"number": number})
    feeds.poll("ready poll")
    start(Step, "ready step")
    workflows.trigger("paid", {"amount": "3"}, key="unit with an unmatched event")
