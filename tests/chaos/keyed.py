"""Keyed tasks in the fault run. One thread enqueues them, so their numbers give the order of the calls."""

import itertools

from django.db import transaction

from scheduled_actions.models import Execution
from tests.chaos.key_checker import check_keys
from tests.chaos.persistence import persist
from tests.chaos.site.keyed import in_line
from tests.chaos.site.models import note

KEYS = ["1", "10", "a", "A"]


class KeyedTasks:
    kinds = ("keyed",)

    def __init__(self, random, orders, provider):
        self.random, self._numbers = random, itertools.count(1)

    def ask(self):
        persist(transaction.atomic(self._enqueue))

    def _enqueue(self):
        for key in self.random.choices(KEYS, k=3):
            note("keyed", number := next(self._numbers), "asked")
            in_line.using(key=key, priority=self.random.randrange(3)).enqueue(key, number)

    def settle(self):
        pass

    def check(self, entries, arrivals, harm):
        unfinished = Execution.objects.filter(action=in_line.path).exclude(status="completed")
        yield from [("did not complete", "execution", pk) for pk in unfinished.values_list("pk", flat=True)]
        yield from check_keys(entries, arrivals, harm)
