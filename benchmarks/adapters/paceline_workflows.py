"""Paceline's workflows. Starts and events come from outside the clusters, `bulk` to a transaction or a call."""

from django.db import transaction

from benchmarks.adapters.paceline import setup, work  # Sets Django up, so it comes first.

# isort: split
import workflows
from benchmarks.common import SETTINGS, batches, sql
from benchmarks.site.workflows import Unit
from benchmarks.throwaway import multiply
from workflows.models import Wait, WorkUnit

__all__ = ["send", "settled", "setup", "start", "store_paused", "work"]


def in_transactions(call, numbers):
    for batch in batches(numbers, SETTINGS["bulk"]):
        with transaction.atomic():
            for number in batch:
                call(number)


def start(numbers, processes):
    if SETTINGS.get("many"):
        for batch in batches(numbers, SETTINGS["bulk"]):
            workflows.start_many(map(Unit, batch), ids=[f"unit-{number}" for number in batch])
    else:
        in_transactions(lambda number: workflows.start(Unit(number), id=f"unit-{number}"), numbers)


def send(numbers):
    if SETTINGS.get("many"):
        for batch in batches(numbers, SETTINGS["bulk"]):
            workflows.trigger_many("go", batch, "yes")
    else:
        in_transactions(lambda number: workflows.trigger("go", "yes", key=number), numbers)


def settled(n):
    return WorkUnit.objects.filter(status="completed").count() == n


def store_paused(n):
    """Let the database copy the one paused unit, each copy waiting for a key of its own."""
    wait = Wait.objects.get()
    copies = range(10**9, 10**9 + n)  # Far past the ids that the sequences will reach.
    multiply(wait.unit, copies, id="n", key="'paused-' || n")
    multiply(wait, copies, unit_id="n", channel="hashint8extended(n, 0)")
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")
