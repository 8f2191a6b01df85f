"""The ways in which sites reach PostgreSQL."""

import os

from django.conf import settings

from pulling.models import Pull
from tests.site.feeds import Recording
from tests.site.marks import let_go, marks
from tests.sites.work import assert_a_query_can_be_cancelled, assert_it_all_works
from tests.support.cluster import wait_for
from tests.support.pgbouncer import PgBouncer
from tests.support.vendors import on_postgresql

pytestmark = on_postgresql


def test_a_pool_used_before_the_fork_starves_neither_handlers_nor_heartbeats(start_cluster, server):
    cluster = assert_it_all_works(
        start_cluster,
        server,
        database={"OPTIONS": {"pool": {"min_size": 1, "max_size": 2}}},
        paceline={"HANDLER_THREADS": 6},
        settings={"INSTALLED_APPS": [*settings.INSTALLED_APPS, "tests.sites.apps.QueriesBeforeTheFork"]},
    )
    handled, pulled = len(marks("handled")), Pull.objects.count()
    for number in range(6):
        Recording.pull(f"/pull?{number}", properties={"after": "all"})
    wait_for(lambda: len(marks("handled")) == handled + 6)
    beat = cluster.row().beat_at
    wait_for(lambda: cluster.row().beat_at > beat)
    let_go("all")
    wait_for(lambda: Pull.objects.count() == pulled + 6)


def test_it_all_works_with_server_side_binding_with_prepared_statements(switch_database, start_cluster, server):
    switch_database(OPTIONS={"server_side_binding": True, "prepare_threshold": 0})
    assert_it_all_works(start_cluster, server)
    assert_a_query_can_be_cancelled()


def test_it_all_works_with_prepared_statements_alone(start_cluster, server):
    assert_it_all_works(start_cluster, server, database={"OPTIONS": {"prepare_threshold": 0}})


def test_it_all_works_on_psycopg2(start_cluster, server, tmp_path):
    (tmp_path / "psycopg.py").write_text("raise ImportError")
    assert_it_all_works(start_cluster, server, env={"PYTHONPATH": str(tmp_path)})
    assert_a_query_can_be_cancelled()


def test_it_all_works_behind_pgbouncer_in_transaction_mode(servers, switch_database, start_cluster, server):
    pooler = servers.enter_context(PgBouncer(os.environ["DATABASE_URL"], default_pool_size=5))
    switch_database(HOST=pooler.host, PORT=pooler.port, DISABLE_SERVER_SIDE_CURSORS=True)
    assert_it_all_works(start_cluster, server)
    assert_a_query_can_be_cancelled()
