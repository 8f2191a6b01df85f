import os
import signal

import pytest
from django.db import OperationalError, connection, transaction
from prometheus_client.parser import text_string_to_metric_families

from scheduled_actions.models import Cluster
from tests.operating.commands import run
from tests.operating.pages import url
from tests.operating.scene import SECRET, beating_cluster
from tests.site.feeds import Metered, Recording
from tests.support.cluster import wait_for


def test_a_suspended_dispatcher_shows_in_the_command_the_view_and_the_admin(start_cluster, admin_client):
    cluster = start_cluster(paceline={"LEASE": 3}).wait_until_up()
    wait_for(lambda: run("paceline status").code == 0)

    with transaction.atomic():
        list(Cluster.objects.locked())
        os.kill(cluster.dispatcher, signal.SIGSTOP)

    assert "suspended" in wait_for(lambda: (status := run("paceline status")).code and status.out)
    assert admin_client.get("/monitoring/health").status_code == 503
    assert "No cluster is alive" in admin_client.get(url(Cluster)).text


@pytest.mark.parametrize("page", ["/monitoring/health", "/monitoring/metrics"])
def test_monitoring_answers_only_the_token_or_staff_who_may_view(cluster, client, staff, settings, page):
    def bearing(value):
        return client.get(page, headers={"Authorization": value}).status_code

    assert [client.get(page).status_code, bearing("Bearer "), bearing("Bearer x")] == [403] * 3
    settings.PACELINE = {"MONITORING_TOKEN": "sesame"}
    assert [bearing(value) for value in ("Bearer sesame", "bearer  sesame", "Bearer é", "sesame")] == [
        200,
        200,
        403,
        403,
    ]
    visitors = [staff("view"), staff(), staff("view", is_staff=False)]
    assert [visitor.get(page).status_code for visitor in visitors] == [200, 403, 403]


def test_health_fails_on_a_warning_only_when_strict(cluster, admin_client):
    Recording.provider.disable()

    assert admin_client.get("/monitoring/health").json()["status"] == "warning"
    assert [admin_client.get(f"/monitoring/health{query}").status_code for query in ("", "?strict=0", "?strict")] == [
        200,
        200,
        503,
    ]
    assert [run(f"paceline status {option}").code for option in ("", "--strict")] == [0, 1]


def test_health_is_503_while_the_database_is_away(db, client, settings):
    def refuse(*args):
        raise OperationalError("the server has gone away")

    settings.PACELINE = {"MONITORING_TOKEN": "sesame"}
    with connection.execute_wrapper(refuse):
        assert client.get("/monitoring/health", headers={"Authorization": "Bearer sesame"}).status_code == 503


def test_metrics_describe_all_the_apps_and_clusters(scene, admin_client):
    for host in ("a", "b"):
        beating_cluster(host=host, lease=600)

    text = admin_client.get("/monitoring/metrics").text

    families = text_string_to_metric_families(text)
    values = {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}
    assert values[("paceline_clusters_alive",)] == 2
    assert values["paceline_pulls_total", "failed", Recording.dotted_path] == 1
    assert values["paceline_provider_paused", Metered.provider.dotted_path] == 1
    assert values["paceline_units", "failed", scene.failed.name] == 1
    assert values["paceline_problems", "failing", "warning"] == 1
    assert SECRET not in text
