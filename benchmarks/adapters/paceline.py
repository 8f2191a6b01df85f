"""Paceline's pulls and actions under a real `qcluster`, set up as its manual says: history, statistics and logs on."""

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

from benchmarks.site.actions import Noop
from benchmarks.site.feeds import FEEDS, Matches
from benchmarks.throwaway import multiply
from pulling import Priority, Request
from pulling.models import Pull, QueuedPull
from scheduled_actions import Concurrency, IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.signals import cluster_started

PATH = SETTINGS.get("path", "/matches/")


def setup():
    call_command("migrate", verbosity=0)


@functools.cache
def instance():
    return ActionInstance.objects.register(name="noop", action=Noop, concurrency=Concurrency.ALLOW)


def enqueue(job, number):
    if job == "pull":
        Matches.pull(f"{PATH}{number}")
    else:
        instance().execute(parameters={"number": number})


def enqueue_many(job, numbers):
    if job == "pull":
        for index, feed in enumerate(FEEDS):
            feed.pull_many([f"{PATH}{number}" for number in numbers[index :: len(FEEDS)]])
        return
    with transaction.atomic():
        for number in numbers:
            enqueue(job, number)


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
    return QueuedPull.objects.count()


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
