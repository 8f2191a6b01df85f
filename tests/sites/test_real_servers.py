"""Syncs in a real cluster, against servers that others wrote."""

from datetime import UTC, datetime, timedelta

import pytest
from django.conf import settings

from tests.site.marks import marks
from tests.site.models import Issue, Product
from tests.sites.mirror.feeds import ByLink, ByNumber, ByOffset, GiteaIssues, tables_with
from tests.support.cluster import wait_for_status
from tests.support.gitea import Gitea

ISSUES = "/repos/alice/notes/issues"


def start_mirror(start_cluster, **env):
    apps = [*settings.INSTALLED_APPS, "tests.sites.mirror"]
    return start_cluster(settings={"INSTALLED_APPS": apps}, env=env).wait_until_up()


def completed(run):
    wait_for_status(run, "completed", "failed")
    assert (run.status, run.error, run.rejected) == ("completed", "", 0)
    return run


def table(**scope):
    return set(Issue.objects.filter(**scope).values_list("number", "title", "note", "updated_at"))


def test_the_table_follows_gitea_whose_token_is_never_stored(servers, start_cluster):
    gitea = servers.enter_context(Gitea())
    cluster = start_mirror(start_cluster, TEST_PROVIDER_URL=gitea.api, TEST_TOKEN=gitea.token)
    gitea.call("POST", "/user/repos", name="notes", private=True)
    for number in range(1, 9):
        gitea.call("POST", ISSUES, title=f"Note {number}")

    def run(**options):
        return completed(GiteaIssues.run(account="alice", repo="notes", **options))

    def theirs():
        return {
            (each["number"], each["title"], each["state"], datetime.fromisoformat(each["updated_at"]))
            for each in gitea.call("GET", f"{ISSUES}?state=all")
        }

    first = run()
    assert (first.pages, first.created, table()) == (3, 8, theirs())

    gitea.call("PATCH", f"{ISSUES}/2", title="Größe <b> 🐛")
    gitea.call("PATCH", f"{ISSUES}/7", state="closed")
    gitea.call("POST", ISSUES, title="New")
    second = run()
    assert (second.full, second.created, second.updated, table()) == (False, 1, 2, theirs())

    for number in (1, 5):
        gitea.call("DELETE", f"{ISSUES}/{number}")
    assert (run(full=True).removed, table()) == (2, theirs())

    assert any(page.echoed for page in marks("page"))
    assert not any(page.stored for page in marks("page"))
    assert tables_with(gitea.token) == []
    assert gitea.token not in cluster.log.read_text()


@pytest.mark.urls("tests.sites.mirror.shop")
def test_the_table_follows_each_style_of_django_rest_framework(live_server, start_cluster):
    start_mirror(start_cluster, TEST_PROVIDER_URL=live_server.url)
    long_ago = datetime(2020, 1, 1, microsecond=123456, tzinfo=UTC)
    Product.objects.bulk_create(
        Product(stock=number, sku=f"SKU {number}", sold_at=long_ago + timedelta(days=number)) for number in range(9)
    )
    readers = [(ByLink, "pages"), (ByLink, "offsets"), (ByLink, "cursors"), (ByNumber, "pages"), (ByOffset, "offsets")]

    def counts_of_each(**options):
        runs = [sync.run(account=sync.__name__, style=style, **options) for sync, style in readers]
        counts = {(run.created, run.updated, run.unchanged, run.removed) for run in map(completed, runs)}
        theirs = set(Product.objects.values_list("stock", "sku", "name", "sold_at"))
        assert [table(customer=sync.__name__, repo=style) for sync, style in readers] == [theirs] * len(readers)
        return counts

    assert counts_of_each() == {(9, 0, 0, 0)}
    Product.objects.filter(stock__lt=4).update(name="Größe <b> 🐛", sold_at=datetime.now(UTC))
    assert counts_of_each() == {(0, 4, 1, 0)}
    Product.objects.filter(stock__in=[0, 5]).delete()
    assert counts_of_each(full=True) == {(0, 0, 7, 2)}
