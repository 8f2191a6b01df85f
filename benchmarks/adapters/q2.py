"""django-q2, on its ORM broker or on Redis. Outcomes are rows of its Task table in PostgreSQL with either."""

import os

from django.core.management import call_command
from django.db import transaction

from benchmarks.common import REDIS, REDIS_URL, SETTINGS, configure_django, count

ORM = SETTINGS.get("broker", "orm") == "orm"
HISTORY = SETTINGS.get("history", True)
cluster = {"timeout": 60, "retry": 90} | ({"orm": "default"} if ORM else {"redis": REDIS_URL})
if not SETTINGS.get("stock"):
    cluster |= {"save_limit": 0 if HISTORY else -1, "recycle": 10**9, "log_level": "WARNING"}
    cluster |= {key: SETTINGS[key] for key in ("workers", "bulk", "queue_limit", "poll") if key in SETTINGS}
configure_django("django_q", Q_CLUSTER=cluster)

from django_q.brokers import get_broker
from django_q.conf import logger
from django_q.models import Schedule
from django_q.tasks import async_task

broker = get_broker()
if SETTINGS.get("stock"):
    logger.handlers[0].setStream(open(os.devnull, "w"))  # noqa: SIM115


def setup():
    call_command("migrate", verbosity=0)


def enqueue(job, number):
    async_task(f"benchmarks.jobs.{job}", number, broker=broker)


@transaction.atomic
def enqueue_many(job, numbers):
    for number in numbers:
        enqueue(job, number)


def schedule(numbers, due):
    Schedule.objects.bulk_create(
        Schedule(func="benchmarks.jobs.noop", args=str(number), schedule_type=Schedule.HOURLY, next_run=due)
        for number in numbers
    )


def queued():
    return count("django_q_ormq") if ORM else REDIS.llen(broker.list_key)


def settled(n):
    kept = min(n, 250) if SETTINGS.get("stock") else n if HISTORY else 0
    return queued() == 0 and count("django_q_task WHERE success") >= kept


def work(index):
    call_command("qcluster")
