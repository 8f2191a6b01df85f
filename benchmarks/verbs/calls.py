"""Each call, by name: a function that makes its subject, untimed, and a function of that subject, to time."""

from functools import partial
from operator import attrgetter, methodcaller
from uuid import uuid4

from django.db.transaction import atomic

import workflows
from benchmarks.verbs.filling import ANSWERS, MONTH, MONTHLY, RECORDS, echo
from pulling import Poll, Priority
from pulling.models import PollState, Pull, QueuedPull, ScheduledPull
from pulling.receipt import Receipt
from pulling.testing import respond
from scheduled_actions import CronTrigger, batch, queue, testing
from scheduled_actions.models import ActionInstance, Execution
from tests.site.actions import quiet
from tests.site.customers import Tenant, Tenants
from tests.site.feeds import Batched, Issues, Light
from tests.site.queued import add
from tests.site.workflows import Listener
from workflows.models import QueuedEvent, WorkUnit

MANY = 100
cancel, disable, enable, delete, execute, retry = map(
    methodcaller, ["cancel", "disable", "enable", "delete", "execute", "retry"]
)


def name():
    return uuid4().hex


def drain(_=None):
    with respond(ANSWERS):
        testing.drain(raise_errors=False)


def after(make, *verbs):
    def prepare():
        subject = make()
        for verb in verbs:
            verb(subject)
        return subject

    return prepare


def many(make, select):
    """Make a hundred rows whose names share a prefix, and select them by that."""

    @atomic
    def prepare():
        prefix = name()
        for number in range(MANY):
            make(f"{prefix}:{number}")
        return select(prefix)

    return prepare


def instance(key=None):
    group, _, number = (key or name()).partition(":")
    return ActionInstance.objects.register(group=group, name=number or "only", action=quiet, trigger=MONTHLY)


def veteran():
    """Return the instance that has all the history."""
    return ActionInstance.objects.get(group="default", name="veteran")


def pull(key=None):
    return Light.pull(f"/a?{key or name()}")


def old_receipt():
    """Return the receipt of a pull that waited while all the history was made."""
    return Receipt(after(pull, drain)().id, since=0)


def failed_pull():
    Light.pull("/gone")
    drain()
    return Pull.objects.latest()


def delayed_pulls():
    receipts = Light.pull_many([f"/a?{name()}" for _ in range(MANY)], delay=MONTH)
    return QueuedPull.objects.filter(pk__in=[receipt.id for receipt in receipts])


def schedule(key=None):
    return Light.schedule(key or name(), "/a", trigger=MONTHLY)


def poll(key=None):
    return Poll(echo, result=False).until_true(echo).static_delay(MONTH).timeout(None).execute(id=key)


def unit(key=None):
    return workflows.start(Listener(key=key or name()), id=key)


def failed_unit():
    broken = workflows.start(Listener(patience=-1))
    drain()
    return broken


def units_about():
    workflows.start(Listener(), subject=(subject := instance()))
    return WorkUnit.objects.about(subject)


def units_waiting():
    return WorkUnit.objects.waiting_for("ping", after(name, unit, drain)())


def event(key=None):
    workflows.trigger("nobody", key=key, id=key)


def account():
    Tenant.pull("/a", account=(key := name()), delay=MONTH)
    return Tenants.for_account(key)


def run(key=None):
    return Issues.run(account=7, repo=(key or name())[:20])


def apply(key):
    Issues.apply(RECORDS, account=7, repo=key[:20])


def kept_pull():
    Batched.pull("/a")
    drain()
    return Pull.objects.latest()


def keyed_task(key):
    return add.using(key=key).enqueue(1)


def a_batch(_=None):
    with batch("bench") as made:
        add.enqueue_many([(number,) for number in range(MANY)])
    return made


def names():
    return [name() for _ in range(MANY)]


def one_schedule():
    return ScheduledPull.objects.filter(key=schedule().key)


instances = many(instance, lambda prefix: ActionInstance.objects.filter(group=prefix))
schedules = many(schedule, lambda prefix: ScheduledPull.objects.filter(key__startswith=prefix))
polls = many(poll, lambda prefix: PollState.objects.filter(key__startswith=prefix))
units = many(unit, lambda prefix: WorkUnit.objects.filter(key__startswith=prefix))
events = many(event, lambda prefix: QueuedEvent.objects.filter(event_id__startswith=prefix))

CALLS = {
    "register": (name, instance),
    "register, unchanged": (after(name, instance), instance),
    "instance.execute": (veteran, execute),
    "instance.disable": (instance, disable),
    "instance.enable": (after(instance, disable), enable),
    "instance.delete": (instance, delete),
    "executions.latest": (veteran, lambda veteran: veteran.executions.latest()),
    "executions.cancel": (after(veteran, execute), lambda veteran: veteran.executions.cancel()),
    "executions.live_now": (Execution.objects.all, lambda executions: executions.live_now().count()),
    "execution.cancel": (lambda: instance().execute(), cancel),
    "next_after": (testing.now, CronTrigger("30 2 * * *", timezone="Europe/Berlin").next_after),
    "pull": (name, pull),
    "receipt.cancel": (pull, cancel),
    "receipt.duplicate": (after(pull, drain), attrgetter("duplicate")),
    "receipt.duplicate, later": (old_receipt, attrgetter("duplicate")),
    "pull.retry": (failed_pull, retry),
    "statistics": (Light, methodcaller("statistics")),
    "provider.disable": (after(Light.provider, enable), disable),
    "provider.enable": (after(Light.provider, disable), enable),
    "schedule": (name, schedule),
    "schedule, unchanged": (after(name, schedule), schedule),
    "schedule: reschedule": (one_schedule, methodcaller("reschedule", every=2 * MONTH, priority=Priority.LOW)),
    "schedule: disable": (one_schedule, disable),
    "schedule: enable": (after(one_schedule, disable), enable),
    "schedule: cancel": (one_schedule, cancel),
    "Poll.execute": (name, poll),
    "poll.poll_now": (after(poll, drain), methodcaller("poll_now")),
    "poll.cancel": (poll, cancel),
    "start": (name, unit),
    "start, a repeat": (after(name, unit), unit),
    "trigger": (name, event),
    "inform": (after(name, unit, drain), lambda key: workflows.inform("ping", key=key)),
    "unit.cancel": (after(unit, drain), cancel),
    "unit.retry": (failed_unit, retry),
    "units.about: list": (units_about, list),
    "units.about: cancel": (units_about, cancel),
    "units.waiting_for: list": (units_waiting, list),
    "units.waiting_for: cancel": (units_waiting, cancel),
    "pull, for a new account": (name, lambda key: Tenant.pull("/a", account=key)),
    "account.configure": (account, methodcaller("configure", rate="9/h")),
    "account.disable": (account, disable),
    "account.enable": (after(account, disable), enable),
    "account.pause": (account, methodcaller("pause", "1h")),
    "account.status": (account, attrgetter("status")),
    "account.forget_credentials": (account, methodcaller("forget_credentials")),
    "account.remove": (account, methodcaller("remove")),
    "pull.replay": (kept_pull, methodcaller("replay")),
    "Sync.run": (name, run),
    "Sync.schedule": (name, lambda key: Issues.schedule(account=7, repo=key[:20], trigger=MONTHLY)),
    "run.cancel": (run, cancel),
    "run.retry": (after(run, drain, methodcaller("refresh_from_db")), retry),
    "enqueue": (int, add.enqueue),
    "enqueue, with a key": (name, keyed_task),
    "task: cancel": (lambda: add.enqueue(1), cancel),
    "task: wait, when ended": (after(lambda: add.enqueue(1), drain), methodcaller("wait")),
    "queue.pause": (after(lambda: queue("idle"), methodcaller("resume")), methodcaller("pause")),
    "queue.resume": (after(lambda: queue("idle"), methodcaller("pause")), methodcaller("resume")),
    "batch.refresh_from_db": (a_batch, methodcaller("refresh_from_db")),
    "drain: nothing": (name, drain),
    "drain: an action": (after(veteran, execute), drain),
    "drain: a pull": (pull, drain),
    "drain: a task with a key": (after(lambda: 1, keyed_task), drain),
    "drain: a full run": (after(name, apply, run), drain),
    "drain: a poll": (poll, drain),
    "drain: a start": (unit, drain),
    "drain: an event": (after(name, unit, drain, lambda key: workflows.trigger("ping", key=key)), drain),
    "advance: nothing": (name, lambda _: testing.advance(1)),
    "start_cluster": (name, lambda _: testing.start_cluster()),
    "100 instances: disable": (instances, disable),
    "100 instances: enable": (after(instances, disable), enable),
    "100 instances: execute": (instances, execute),
    "100 instances: cancel": (after(instances, execute), cancel),
    "100 instances: delete": (instances, delete),
    "100 pulls: pull_many": (lambda: [f"/a?{name()}" for _ in range(MANY)], Light.pull_many),
    "100 pulls: pull_now": (delayed_pulls, methodcaller("pull_now")),
    "100 pulls: cancel": (delayed_pulls, cancel),
    "100 records: apply": (name, apply),
    "100 records: apply again": (after(name, apply), apply),
    "100 tasks: enqueue_many": (lambda: [(number,) for number in range(MANY)], add.enqueue_many),
    "100 tasks: in a batch": (name, a_batch),
    "100 tasks: batch.cancel": (a_batch, cancel),
    "100 slots: backfill": (instance, methodcaller("backfill", "2099-01-01T00:00:00Z", "2107-03-01T00:00:00Z")),
    "100 schedules: reschedule": (schedules, methodcaller("reschedule", every=2 * MONTH)),
    "100 schedules: disable": (schedules, disable),
    "100 schedules: enable": (after(schedules, disable), enable),
    "100 schedules: pull_now": (schedules, methodcaller("pull_now")),
    "100 schedules: cancel": (schedules, cancel),
    "100 polls: poll_now": (after(polls, drain), methodcaller("poll_now")),
    "100 polls: cancel": (polls, cancel),
    "100 units: start_many": (lambda: [Listener(key=key) for key in names()], workflows.start_many),
    "100 units: cancel": (units, cancel),
    "100 events: trigger_many": (names, partial(workflows.trigger_many, "nobody")),
    "100 events: discard": (after(events, drain), methodcaller("discard")),
}
