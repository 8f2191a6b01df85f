"""Paceline's workflows. Starts and events come from outside the clusters, `bulk` to a transaction."""

from django.db import transaction

from benchmarks.adapters.paceline import copy_row, setup, work  # Sets Django up, so it comes first.

# isort: split
import workflows
from benchmarks.common import SETTINGS, batches, sql
from benchmarks.site.workflows import Unit
from workflows.models import Wait, WorkUnit

__all__ = ["send", "settled", "setup", "start", "store_paused", "work"]


def in_transactions(call, numbers):
    for batch in batches(numbers, SETTINGS["bulk"]):
        with transaction.atomic():
            for number in batch:
                call(number)


def start(numbers, processes):
    in_transactions(lambda number: workflows.start(Unit(number), id=f"unit-{number}"), numbers)


def send(numbers):
    in_transactions(lambda number: workflows.trigger("go", "yes", key=number), numbers)


def settled(n):
    return WorkUnit.objects.filter(status="completed").count() == n


def store_paused(n):
    """Let the database copy the one paused unit, each copy waiting for a key of its own."""
    wait = Wait.objects.get()
    # Far past the ids that the sequences will reach.
    copy_row(WorkUnit, n, where=f"id = {wait.unit_id}", id="1e9 + copy", key="'paused-' || copy")
    copy_row(Wait, n, id="1e9 + copy", unit_id="1e9 + copy", channel="hashint8extended(copy, 0)")
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")
