"""Batches in the fault run. Some are nested, some are cancelled, and some have a member that their timeout ends."""

import itertools
from collections import Counter
from contextlib import nullcontext

from scheduled_actions import batch
from scheduled_actions.models import Batch
from tests.chaos.batch_checker import check_batch
from tests.chaos.persistence import persist
from tests.chaos.site.members import Member, ends_of, part, sum_up

PULLS = 3


class Batches:
    kinds = ("batch", "member")

    def __init__(self, random, orders, provider):
        self.random, self._numbers = random, itertools.count(1)

    def ask(self):
        kind = self.random.choices(["plain", "nested", "cancelled", "timed"], [4, 2, 2, 1])[0]
        made = persist(lambda: self._open(kind))
        if kind == "cancelled":
            persist(made.cancel)

    def _open(self, kind):
        """An outer batch has the name of its inner one, negated, and no other members."""
        number = next(self._numbers)
        outer = batch(str(-number)) if kind == "nested" else nullcontext()
        with outer, batch(str(number), then=sum_up, timeout=2 if kind == "timed" else None) as made:
            Member.pull_many([f"/member/{number}/get"] * PULLS)
            part.using(delay="1d" if kind == "timed" else 0).enqueue(number)
        return made

    def settle(self):
        pass

    def check(self, entries, arrivals, harm):
        batches = {int(each.name): each for each in Batch.objects.all()}
        statuses = Counter("timed out" if each.timed_out else each.status for each in batches.values())
        print(f"Batches: {sum(each.total for each in batches.values()):,} members; {dict(statuses)}")
        books = [(number, what) for kind, number, what in entries if kind == "batch"]
        for number, each in batches.items():
            if number < 0:
                differs = (each.status, each.counts) != ("completed", batches[-number].counts)
                yield from [("does not add up", "batch", number)] * differs
                continue
            calls = [what for named, what in books if named == number]
            for breach in check_batch(each.status, list(each.counts.values()), PULLS, ends_of(number), calls):
                yield breach, "batch", number
