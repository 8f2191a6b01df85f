"""A site with something of every kind in it, much of it wrong, and secrets and markup wherever they could hide."""

from datetime import timedelta
from types import SimpleNamespace

import workflows
from pulling import Poll, Request
from pulling.models import AccountState, Pull, QueuedPull, ScheduledPull
from pulling.testing import respond
from scheduled_actions import CronTrigger, IntervalTrigger, Retry
from scheduled_actions.engine import clock
from scheduled_actions.models import ActionInstance, Cluster, Trigger
from scheduled_actions.testing import drain
from tests.site.actions import Heard, Note
from tests.site.customers import Tenant, Tenants
from tests.site.feeds import Issues, Metered, Other, Recording, Watched, is_ready, look
from tests.site.workflows import Fragile, Listener
from workflows.models import QueuedEvent

SECRET = "hunter2-s3cret"
MARKUP = "<script>alert(1)</script>"


def register(name="report", **options):
    return ActionInstance.objects.register(name=name, action=Note, **options)


def beating_cluster(ago=0, **values):
    now = clock.now()
    row = {"name": "site", "host": "web-1", "pid": 41, "started_at": now, "lease": 30}
    return Cluster.objects.create(beat_at=now - timedelta(seconds=ago), **row | values)


def sync_runs():
    """Return a run that rejected records, one that found too many rows missing, and one that waits."""
    records = [{"number": number, "title": "open"} for number in range(12)]
    bad = [{"number": 20, "title": MARKUP, "password": SECRET}, {"number": MARKUP, "title": "open"}]
    runs = []
    for answer in (records + bad, []):
        runs.append(Issues.run(account=7, repo="<script>"))
        with respond({"/issues": answer}):
            drain(raise_errors=False)
    return *runs, Issues.run(account=MARKUP[:18], repo="site", delay=3600)


def build():
    rejecting, unforced, delayed_run = sync_runs()
    secrets = {"password": SECRET, "note": MARKUP}
    private = {"headers": {"X-Harmless": SECRET}, "params": {"api_key": SECRET}}
    report = register(
        f"report {MARKUP}",
        parameters=secrets,
        trigger=CronTrigger("0 3 1 1 *", timezone="Europe/Berlin"),
        listener=Heard,
        retry=Retry(times=2, delay=30),
    )
    failing = register("sync", group="prices", parameters={"fail": 9}, trigger=IntervalTrigger(600))
    off = register("off")
    off.disable()
    completed = report.execute()
    Recording.pull("/fine")
    Recording.pull("/gone", **private)
    polled = Poll(Recording.request("/ready", **private)).until_true(is_ready).static_delay(600).execute()
    poll = Poll(look, name="export", ready_at=9).until_true(is_ready).static_delay(600).execute(id=MARKUP)
    paused = workflows.start(Listener(name=MARKUP, key="alice", patience=3600), id="order-1")
    failed = workflows.start(Fragile())
    workflows.trigger("ping", secrets)
    workflows.trigger("unwanted", secrets, key=MARKUP)
    with respond({"/fine": {}, "/gone": 404, "/ready": {"ready": True, "body": SECRET}}):
        drain(raise_errors=False)
    Trigger.objects.filter(instance=failing).update(problem=f"Unknown zone {MARKUP}")
    schedule = Watched.schedule(f"match:{MARKUP}", Request("/match", **private), every=3600, delay=3600)
    silent = Other.schedule("silent", "/silent", every=3600, delay=3600)
    ScheduledPull.objects.filter(pk=silent.pk).disable()
    Recording.pull("/later", delay=3600, properties=secrets, **private)
    Other.provider.disable()
    throttled = Metered.provider.state()
    type(throttled).objects.filter(pk=throttled.pk).pause(clock.now() + timedelta(hours=1), f"429 {MARKUP}")
    waiting = QueuedPull.objects.get()
    for account in ("open", "off", MARKUP):
        Tenants.for_account(account).configure(base_url=f"https://ann:{SECRET}@own.test/token/{SECRET}", rate="9/h")
        Tenant.schedule("own", "/own", every=3600, delay=3600, account=account)
    Tenant.pull("/own", account="off")
    Tenants.for_account("off").disable(MARKUP)
    Tenants.for_account(MARKUP).pause("1h", MARKUP)
    AccountState.objects.update(credentials=SECRET)
    return SimpleNamespace(
        account=AccountState.objects.get(key="open"),
        disabled_account=AccountState.objects.get(key="off"),
        paused_account=AccountState.objects.get(key=MARKUP),
        rejecting=rejecting,
        rejected=rejecting.rejections.earliest("pk"),
        unforced=unforced,
        delayed_run=delayed_run,
        report=report,
        failing=failing,
        off=off,
        completed=completed,
        queued=report.execute(delay=3600),
        schedule=schedule,
        silent=silent,
        waiting=waiting,
        lost=Pull.objects.get(status="failed"),
        provider=Recording.provider.state(),
        disabled=Other.provider.state(),
        throttled=throttled,
        poll=poll,
        polled=polled,
        paused=paused,
        failed=failed,
        event=QueuedEvent.objects.get(type="unwanted"),
    )
