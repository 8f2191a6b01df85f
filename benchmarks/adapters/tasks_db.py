"""django-tasks-db: the database backend for Django's task interface. One job at a time in each process."""

from django.core.management import call_command
from django.db import transaction

from benchmarks import jobs
from benchmarks.common import SETTINGS, configure_django, count

configure_django("django_tasks", "django_tasks_db", TASKS={"default": {"BACKEND": "django_tasks_db.DatabaseBackend"}})

from django_tasks import task

TABLE = "django_tasks_database_dbtaskresult"


@task
def run(job, number):
    return getattr(jobs, job)(number)


def setup():
    call_command("migrate", verbosity=0)


def enqueue(job, number):
    run.enqueue(job, number)


@transaction.atomic
def enqueue_many(job, numbers):
    for number in numbers:
        enqueue(job, number)


def queued():
    return count(f"{TABLE} WHERE status = 'READY'")


def settled(n):
    return count(f"{TABLE} WHERE status = 'SUCCESSFUL'") == n


def work(index):
    call_command("db_worker", "--no-startup-delay", interval=SETTINGS.get("poll", 1), verbosity=0)
