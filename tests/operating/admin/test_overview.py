import pytest

from scheduled_actions.models import ActionInstance, Cluster
from scheduled_actions.testing import now
from tests.operating.pages import url
from tests.operating.scene import beating_cluster, register


def test_the_overview_gives_each_problem_with_its_cause_and_a_link(scene, admin_client):
    page = admin_client.get(url(Cluster)).text

    assert page.index("No cluster is alive") < page.index("prices/sync has been failing")
    assert "RuntimeError: try 1 failed" in page
    assert url(scene.failing.executions.get()) in page
    for words in ("MeteredProvider is paused", "OtherProvider is disabled", "1 Fragile unit failed", "not yet"):
        assert words in page


def test_the_overview_keeps_causes_from_those_who_may_not_view_their_rows(scene, staff):
    page = staff("view_cluster").get(url(Cluster)).text

    assert "prices/sync has been failing" in page
    assert "try 1 failed" not in page
    assert "Use of limits" not in page


def test_the_overview_counts_the_things_that_one_line_stands_for(admin_client):
    beating_cluster(lease=600)
    for number in range(20):
        register(str(number))
    ActionInstance.objects.update(failing_since=now())

    assert "20 things need a look" in admin_client.get(url(Cluster)).text


@pytest.mark.parametrize("index", ["/admin/", "/own/"])
def test_the_overview_comes_first_on_the_index(admin_client, index):
    assert admin_client.get(index).context["app_list"][0]["models"][0]["name"] == "Overview"
