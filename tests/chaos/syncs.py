"""Syncs in the fault run: the provider's products change while runs read them."""

import itertools
import threading

from django.db import transaction

from pulling.models import SyncRun
from tests.chaos.injection import drains_to
from tests.chaos.persistence import persist
from tests.chaos.site.catalogue import Products, WatchedProducts
from tests.chaos.site.models import Product
from tests.chaos.sync_checker import COUNTS, check_syncs

SHOPS = dict.fromkeys(["1", "10", "a", "A"], Products) | dict.fromkeys(["b", "B"], WatchedProducts)
PRODUCTS, PER_PAGE = 40, 10
RUN_EVERY = 4


class Syncs:
    """A page begins after a number, so no change hides a record from a pass. No number is used again."""

    kinds = ("page", "product")

    def __init__(self, random, orders, provider):
        self.random, self._numbers, self._lock = random, itertools.count(1), threading.Lock()
        self._versions = {shop: {next(self._numbers): 1 for _ in range(PRODUCTS)} for shop in SHOPS}
        self._asks = itertools.count()
        provider.contents["page"] = self._page

    def _page(self, after, shop):
        with self._lock:
            items = [{"number": n, "version": version} for n, version in self._versions[shop].items() if n > after]
        following = f"/page/{items[PER_PAGE - 1]['number']}/{shop}" if items[PER_PAGE:] else None
        return {"items": items[:PER_PAGE], "next": following}

    def ask(self):
        with self._lock:
            for versions in self._versions.values():
                for number in self.random.sample(list(versions), 3):
                    versions[number] += 1
            versions = self._versions[self.random.choice(list(SHOPS))]
            del versions[self.random.choice(list(versions))]
            versions[next(self._numbers)] = 1
        if next(self._asks) % RUN_EVERY == 0:  # All at once, so that their pages arrive together.
            self._run()

    def settle(self):
        """Any run that begins from now on reads a list that stands still."""
        self._run(force=True)
        drains_to(0, SyncRun.objects.going())

    @staticmethod
    def _run(**options):
        persist(transaction.atomic(lambda: [SHOPS[shop].run(account=shop, full=True, **options) for shop in SHOPS]))

    def check(self, entries, arrivals, harm):
        runs = list(SyncRun.objects.filter(merged_into=None).values("id", "sync", "status", "error", *COUNTS))
        totals = {name: sum(run[name] for run in runs) for name in COUNTS}
        print(f"Syncs: {len(runs)} runs;", ", ".join(f"{count:,} {name}" for name, count in totals.items()))
        live = {(number, shop, version) for shop, each in self._versions.items() for number, version in each.items()}
        return check_syncs(entries, runs, set(Product.objects.values_list("number", "shop", "version")), live)
