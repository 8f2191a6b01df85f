"""Pulls, actions and tasks under a real `qcluster`, set up as the manual says: history, statistics and logs on."""

import functools
from datetime import UTC, datetime, timedelta

from django.core.management import call_command
from django.db import connection, transaction
from django.dispatch import receiver

import logging_json
from benchmarks.common import SCRATCH, SETTINGS, configure_django

configure_django(
    *("logging_json", "scheduled_actions", "pulling", "workflows", "django_q", "django_structlog"),
    *("django.contrib.auth", "django.contrib.contenttypes"),
    DEBUG=SETTINGS.get("debug", False),
    LOGGING=logging_json.config(service="bench"),
    Q_CLUSTER={
        "broker_class": "scheduled_actions.broker.Broker",
        "orm": "default",
        "workers": SETTINGS.get("workers", 6),
        "timeout": 60,
        "retry": 90,
    },
    PACELINE={key: value for key, value in SETTINGS.items() if key.isupper()},
)

from benchmarks.site.actions import Noop, noop
from benchmarks.site.feeds import FEEDS, PROPERTIES, Live, Matches
from benchmarks.throwaway import multiply
from pulling import Priority, Request
from pulling.models import AccountState, Pull, QueuedPull
from scheduled_actions import Concurrency, IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.signals import cluster_started

PATH = SETTINGS.get("path", "/matches/")


def setup():
    call_command("migrate", verbosity=0)


@functools.cache
def instance():
    return ActionInstance.objects.register(name="noop", action=Noop, concurrency=Concurrency.ALLOW)


def request_for(number):
    return Request(f"{PATH}{number}", properties={"number": number}) if PROPERTIES else f"{PATH}{number}"


def enqueue(job, number):
    if job == "pull":
        Matches.pull(request_for(number))
    elif SETTINGS.get("tasks"):
        noop.enqueue(number)
    else:
        instance().execute(parameters={"number": number})


def enqueue_many(job, numbers):
    if accounts := SETTINGS.get("accounts"):
        Matches.pull_many([Request(f"{PATH}{number}", account=number % accounts) for number in numbers])
        return
    if job == "pull":
        for index, feed in enumerate(FEEDS):
            feed.pull_many([request_for(number) for number in numbers[index :: len(FEEDS)]])
    elif SETTINGS.get("tasks"):
        noop.enqueue_many([(number,) for number in numbers])
    else:
        with transaction.atomic():
            for number in numbers:
                enqueue(job, number)


def pull_for(account, path, numbers):
    Matches.pull_many([f"{path}{number}" for number in numbers], account=account)


def store_waiting_accounts(n):
    name, tomorrow = Matches.provider.dotted_path, datetime.now(UTC) + timedelta(days=1)
    AccountState.objects.bulk_create(
        [AccountState(provider=name, key=key, paused_until=tomorrow if key < n else None) for key in range(2 * n)], 5000
    )
    Matches.pull_many([Request(f"{PATH}{number}", account=number) for number in range(n)])
    Matches.provider.for_account("off").disable()
    pull_for("off", PATH, range(n))


def pull_live(numbers):
    Live.pull_many([f"/logged/{number}" for number in numbers])


def pull_urgently(number):
    Matches.pull(f"{PATH}{number}", priority=Priority.HIGHEST)


@transaction.atomic
def schedule(numbers, due):
    for number in numbers:
        hourly = IntervalTrigger(3600, start_at=due)
        ActionInstance.objects.register(name=str(number), action=Noop, parameters={"number": number}, trigger=hourly)


@transaction.atomic
def schedule_pulls(numbers, every):
    for number in numbers:
        Matches.schedule(str(number), Request(f"{PATH}{number}"), every=every)


def store_idle_schedules(n):
    """Register one, and let the database copy it: registering each would take minutes."""
    schedule([0], datetime.now(UTC) + timedelta(days=1))
    first = ActionInstance.objects.get()
    copies = range(first.pk + 1, first.pk + n)
    multiply(first, copies, id="n", name="n")
    multiply(first.trigger, copies, instance_id="n")


def queued():
    return (Execution if SETTINGS.get("tasks") else QueuedPull).objects.count()


def settled(n):
    if "client" in SETTINGS:
        return Pull.objects.filter(status="succeeded").count() == n
    return Execution.objects.filter(status="completed").count() == n


def disconnect():
    connection.close()


def clusters_started():
    return len(list(SCRATCH.glob("cluster-*")))


def work(index):
    @receiver(cluster_started)
    def announce(**_):
        (SCRATCH / f"cluster-{index}").touch()

    call_command("qcluster")
