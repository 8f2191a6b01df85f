"""Syncs of each shop's products, which write their pages and changes in the books, in the same transaction."""

from django.db.models.signals import post_delete
from django.dispatch import receiver

from pulling import Sync, paging
from tests.chaos.site.feeds import Light, Open
from tests.chaos.site.models import Entry, Product, note


class Shops(Open):
    """Its accounts need no login."""


class Products(Sync):
    provider = Shops
    retry, timeout = Light.retry, Light.timeout
    path = "/page/0/{account}"
    paging = paging.NextUrl("next")
    records = "items"
    model = Product
    scope = {"shop": "account"}
    key = "number"
    fields = {"number": "number", "version": "version"}
    missing = "delete"

    def next_request(self, response):
        note("page", 0, "pages")
        return super().next_request(response)


class WatchedProducts(Products):
    """With this hook, each page has a transaction of its own. Those of `Products` share theirs."""

    def on_change(self, created, updated, removed):
        versions = dict(Product.objects.filter(pk__in=updated).values_list("pk", "version"))
        changes = [(number, "created") for number in created]
        changes += [(number, f"updated to {versions[number]}") for number in updated]
        Entry.objects.bulk_create(Entry(kind="product", number=number, what=what) for number, what in changes)


@receiver(post_delete, sender=Product)
def note_removal(instance, **_):
    note("product", instance.number, "removed")
