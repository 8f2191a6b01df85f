import os

from django.db import connection

from benchmarks.syncs.models import Order
from benchmarks.syncs.provider import FIELDS, more_fields
from pulling import Feed, Provider, Sync, paging

NAMES = [*FIELDS, *more_fields()]


class Shop(Provider):
    base_url = os.environ.get("BENCH_URL", "http://127.0.0.1")


class Orders(Sync):
    provider = Shop
    path = "/{version}/{account}/0"
    shared = ["version"]
    paging = paging.NextUrl("next")
    records = "items"
    model = Order
    scope = {"account": "account"}
    key = "number"
    fields = {name: name for name in NAMES}
    missing = os.environ.get("BENCH_MISSING", "keep")


class OrdersByHand(Feed):
    provider = Shop

    def on_response(self, response):
        page = response.json()
        rows = [Order(account=int(response.request.account), **record) for record in page["items"]]
        unique = ["account", "number"] if connection.features.supports_update_conflicts_with_target else None
        Order.objects.bulk_create(rows, update_conflicts=True, unique_fields=unique, update_fields=NAMES[1:])
        if page["next"]:
            self.pull(page["next"])
