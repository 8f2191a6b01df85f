"""Paceline's workflows. Starts and events come from outside the clusters, `bulk` to a transaction."""

from django.db import transaction

from benchmarks.adapters.paceline import setup, work  # Sets Django up, so it comes first.

# isort: split
import workflows
from benchmarks.common import SETTINGS, batches
from benchmarks.site.workflows import Unit
from workflows.models import WorkUnit

__all__ = ["send", "settled", "setup", "start", "work"]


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
