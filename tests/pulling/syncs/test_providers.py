"""Stand-ins for four real providers' ways of paging, each synced by a class of a few lines."""

import inspect

import pytest

from pulling import Request, Since, Sync, Throttled, Token, paging
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance
from tests.pulling.syncs.helpers import Forge, at, counts, finish, titles
from tests.site.models import Issue, Product

pytestmark = pytest.mark.django_db


class StripeProducts(Sync):
    provider = Forge
    path = "/v1/products"
    params = {"limit": 2}
    paging = paging.LastRecord("id", param="starting_after", more="has_more")
    records = "data"
    model = Product
    key = "sku"
    fields = {"sku": "id", "name": "name", "active": "active", "sold_at": "created", "extra": "metadata"}
    missing = "delete"


def test_stripe():
    products = [{"id": f"prod_{n}", "name": None, "active": True, "created": 1798891200 - n} for n in range(5)]

    def answer(request):
        ids = [None, *(each["id"] for each in products)]
        rest = products[ids.index(request.params.get("starting_after")) :]
        return {"object": "list", "data": rest[:2], "has_more": len(rest) > 2}

    assert counts(finish(StripeProducts.run(), answer, "/v1/products")) == {"created": 5}
    del products[2]
    products[0]["metadata"] = {"tier": "gold"}
    assert counts(finish(StripeProducts.run(), answer, "/v1/products")) == {"updated": 1, "unchanged": 3, "removed": 1}
    assert Product.objects.get(sku="prod_0").extra == {"tier": "gold"}


class ShopifyOrders(Sync):
    provider = Forge
    paging = paging.Cursor("data.orders.pageInfo.endCursor", "variables.after", more="data.orders.pageInfo.hasNextPage")
    records = "data.orders.edges"
    model = Issue
    scope = {"customer": "account", "repo": "shop"}
    key = "number"
    fields = {"number": "node.legacyResourceId", "title": "node.name", "updated_at": "node.updatedAt"}
    since = Since("updated_at")
    document = """query($after: String, $filter: String) { orders(first: 2, after: $after, query: $filter) {
        edges { node { legacyResourceId name updatedAt } } pageInfo { hasNextPage endCursor } } }"""

    def first_request(self, since):
        variables = {"filter": since and f"updated_at:>='{since}'"}
        return Request("/graphql.json", "POST", json={"query": self.document, "variables": variables})

    def check(self, response):
        if any(error["extensions"]["code"] == "THROTTLED" for error in response.json().get("errors", ())):
            raise Throttled(2)


def test_shopifys_graphql():
    orders = [{"legacyResourceId": str(2**60 + n), "name": f"#{n}", "updatedAt": at(n * 10)} for n in range(5)]

    def answer(request):
        variables = request.json()["variables"]
        since, first = (variables["filter"] or "''").split("'")[1], int(variables.get("after", 0))
        rest = [{"node": each} for each in orders if each["updatedAt"] >= since][first:]
        info = {"hasNextPage": len(rest) > 2, "endCursor": str(first + 2)}
        return {"data": {"orders": {"edges": rest[:2], "pageInfo": info}}}

    run = ShopifyOrders.run(account=1, shop="acme")
    with respond({"/graphql.json": in_turn(answer, {"errors": [{"extensions": {"code": "THROTTLED"}}]}, 503, answer)}):
        advance(60)
    assert (counts(run), run.pages) == ({"created": 5}, 3)
    orders[0] |= {"name": "paid", "updatedAt": at(50)}
    run = finish(ShopifyOrders.run(account=1, shop="acme"), answer, "/graphql.json")
    assert (counts(run), titles()[2**60]) == ({"updated": 1, "unchanged": 1}, "paid")


class GraphUsers(Sync):
    provider = Forge
    path = "/v1.0/users/delta"
    params = {"$select": "displayName,mail"}
    paging = paging.NextUrl("@odata.nextLink")
    records = "value"
    model = Product
    key = "sku"
    fields = {"sku": "id", "name": "displayName", "email": "mail"}
    since = Token("@odata.deltaLink")
    missing = "delete"

    def is_removed(self, record):
        return "@removed" in record


def test_microsoft_graphs_delta():
    url = f"{Forge.base_url}/v1.0/users/delta"
    ann, bob = ({"id": name, "displayName": name, "mail": f"{name}@example.com"} for name in ("ann", "bob"))
    changes = [{"id": "ann", "displayName": "Ann"}, {"id": "bob", "@removed": {"reason": "deleted"}}]
    pages = {
        "displayName,mail": {"value": [ann], "@odata.nextLink": f"{url}?$skiptoken=1"},
        "1": {"value": [], "@odata.nextLink": f"{url}?$skiptoken=2"},
        "2": {"value": [bob], "@odata.deltaLink": f"{url}?$deltatoken=a"},
        "a": {"value": changes, "@odata.deltaLink": f"{url}?$deltatoken=expired"},
        "expired": 410,
    }

    def run():
        return counts(finish(GraphUsers.run(), lambda request: pages["".join(request.params.values())], url))

    assert [run(), run()] == [{"created": 2}, {"updated": 1, "removed": 1}]
    assert list(Product.objects.values_list("name", "email")) == [("Ann", "ann@example.com")]
    assert run() == {"created": 1, "updated": 1}


class ZendeskTickets(Sync):
    provider = Forge
    path = "/api/v2/incremental/tickets/cursor"
    params = {"start_time": 0}
    paging = paging.Cursor("after_cursor", param="cursor", done="end_of_stream")
    records = "tickets"
    model = Issue
    scope = {"customer": "account", "repo": "brand"}
    key = "number"
    fields = {"number": "id", "title": "subject", "updated_at": "generated_timestamp"}
    since = Token("after_cursor", param="cursor")
    missing = "gone_at"

    def is_removed(self, record):
        return record["status"] == "deleted"


def test_zendesks_export():
    stream = [{"id": n, "subject": "new", "status": "open", "generated_timestamp": 1798891200} for n in range(3)]

    def answer(request):
        first = int(request.params.get("cursor", 0))
        tickets = stream[first : first + 2]
        cursor = str(first + len(tickets)) if tickets else None
        return {"tickets": tickets, "after_cursor": cursor, "end_of_stream": first + 2 >= len(stream)}

    def run():
        return counts(finish(ZendeskTickets.run(account=1, brand="acme"), answer, ZendeskTickets.path))

    assert [run(), run()] == [{"created": 3}, {}]
    stream += [stream[0] | {"subject": "edited"}, stream[1] | {"subject": "SCRUBBED", "status": "deleted"}]
    assert run() == {"updated": 1, "removed": 1}
    assert titles(gone_at=None) == {0: "edited", 2: "new"}


@pytest.mark.parametrize("sync", [StripeProducts, ShopifyOrders, GraphUsers, ZendeskTickets])
def test_each_takes_under_25_lines(sync):
    assert len(inspect.getsourcelines(sync)[0]) < 25
