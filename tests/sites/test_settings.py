"""Settings that sites have for reasons of their own."""

import pytest
from django.core.management import call_command
from django.db import connection
from django.http import HttpResponse
from django.urls import path
from django_q.models import OrmQ
from django_q.tasks import async_task

from scheduled_actions.checks import check_all
from scheduled_actions.defaults import BROKER
from scheduled_actions.models import Job
from tests.sites.work import ANSWERS, ask_for_everything, assert_everything_is_done, assert_it_all_works
from tests.support.cluster import wait_for


def ask(request):
    ask_for_everything()
    return HttpResponse(str(1 / int(request.GET["divisor"])))


urlpatterns = [path("ask", ask)]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize("age", [0, 1, None])
def test_atomic_requests_ask_for_work_only_if_they_commit_whatever_conn_max_age_is(
    switch_database, start_cluster, server, client, age
):
    switch_database(ATOMIC_REQUESTS=True, CONN_MAX_AGE=age)
    server.answers |= ANSWERS
    cluster = start_cluster().wait_until_up()
    with pytest.raises(ZeroDivisionError):
        client.get("/ask?divisor=0")
    assert not Job.objects.exists()
    client.get("/ask?divisor=1")
    assert_everything_is_done(cluster)


def test_a_router_that_reads_on_a_replica_is_not_followed(start_cluster, server, settings):
    settings.DATABASE_ROUTERS = ["tests.sites.apps.ReadsOnAReplica"]
    assert_it_all_works(start_cluster, server, settings={"DATABASE_ROUTERS": settings.DATABASE_ROUTERS})


@pytest.mark.parametrize("of_the_database", [None, "Asia/Kathmandu"])
def test_unusual_time_zones_move_nothing(switch_database, start_cluster, server, settings, of_the_database):
    settings.TIME_ZONE = "Pacific/Chatham"
    switch_database(TIME_ZONE=of_the_database)
    assert_it_all_works(start_cluster, server, settings={"TIME_ZONE": settings.TIME_ZONE})


def test_a_database_that_would_store_an_ambiguous_hour_is_refused(switch_database):
    switch_database(TIME_ZONE="Europe/Berlin")
    expected = [] if connection.vendor == "postgresql" else ["scheduled_actions.E007"]
    assert [error.id for error in check_all()] == expected


def test_a_site_on_another_broker_gives_ours_an_alt_cluster(start_cluster, server):
    server.answers |= ANSWERS
    q = {"broker_class": None, "workers": 1, "ALT_CLUSTERS": {"paceline": {"broker_class": BROKER, "workers": 5}}}
    async_task("tests.site.tasks.double", 1)
    ask_for_everything()
    assert_everything_is_done(start_cluster(q=q, env={"Q_CLUSTER_NAME": "paceline"}))
    assert OrmQ.objects.count() == 1


@pytest.fixture
def empty_database(switch_database, tmp_path):
    if connection.vendor == "sqlite":
        switch_database(NAME=str(tmp_path / "empty.sqlite3"))
        yield
        return
    name = connection.settings_dict["NAME"]
    connection.cursor().execute(f"CREATE DATABASE {name}_empty")
    switch_database(NAME=f"{name}_empty")
    yield
    switch_database(NAME=name)
    connection.cursor().execute(f"DROP DATABASE {name}_empty" + " (FORCE)" * (connection.vendor == "postgresql"))


def test_a_cluster_that_starts_before_migrate_says_so_and_works_after_it(empty_database, start_cluster, server):
    server.answers |= ANSWERS
    cluster = start_cluster()
    assert "migrate" in wait_for(lambda: cluster.lines("database.lost"))[0]["message"]
    call_command("migrate", run_syncdb=True, verbosity=0)
    ask_for_everything()
    assert_everything_is_done()
    assert cluster.stop() == 0
