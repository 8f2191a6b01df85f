import os

from django.apps import apps

from pulling import Credentials, Provider, Since, Sync, paging
from tests.site.marks import mark
from tests.site.models import Issue


def tables_with(text):
    return [model.__name__ for model in apps.get_models() if text in repr(list(model._base_manager.values_list()))]


class Gitea(Provider):
    base_url = os.environ.get("TEST_PROVIDER_URL", "http://provider.test")

    def credentials(self):
        return Credentials(params={"token": os.environ["TEST_TOKEN"]})


class GiteaIssues(Sync):
    provider = Gitea
    path = "/repos/{account}/{repo}/issues"
    params = {"state": "all", "limit": 3}
    paging = paging.LinkHeader()
    model = Issue
    scope = {"customer": "account", "repo": "repo"}
    key = "number"
    fields = {"number": "number", "title": "title", "author": "user.login", "note": "state", "updated_at": "updated_at"}
    since = Since("updated_at", param="since")
    missing = "delete"

    def check(self, response):
        """Look for the token while this page's request, made from the last one's link, is in the queue."""
        token = os.environ["TEST_TOKEN"]
        mark("page", echoed=token in response.headers.get("Link", ""), stored=tables_with(token))


class Shop(Provider):
    base_url = Gitea.base_url


class ByLink(Sync):
    provider = Shop
    path = "/{style}/"
    paging = paging.NextUrl("next")
    records = "results"
    model = Issue
    scope = {"customer": "account", "repo": "style"}
    key = "number"
    fields = {"number": "stock", "title": "sku", "note": "name", "updated_at": "sold_at"}
    since = Since("updated_at", param="since")
    missing = "delete"


class ByNumber(ByLink):
    paging = paging.PageNumber("page", more="next")


class ByOffset(ByLink):
    paging = paging.Offset("offset")
