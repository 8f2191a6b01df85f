"""The ways in which sites reach PostgreSQL."""

import os

import pytest
from django.conf import settings
from django.db import connection

from pulling.models import Pull
from scheduled_actions.models import ActionInstance, Cluster
from tests.site import trouble
from tests.site.feeds import Recording
from tests.site.marks import let_go, marks
from tests.sites.work import assert_a_query_can_be_cancelled, assert_it_all_works
from tests.support.cluster import wait_for, wait_for_status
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
    switch_database(HOST=pooler.host, PORT=pooler.port)
    assert_it_all_works(start_cluster, server)
    assert_a_query_can_be_cancelled()


def test_it_all_works_on_a_server_that_cannot_check_its_clients_connections(start_cluster, server):
    installed = [*settings.INSTALLED_APPS, "tests.sites.apps.ServerOnWindows"]
    assert_it_all_works(start_cluster, server, settings={"INSTALLED_APPS": installed})


@pytest.fixture
def roles(transactional_db):
    """Give two users, who have no rights but those of a role that may use the tables; and that role."""
    names = role, *users = [f"{name}_{os.getpid()}" for name in ("owner", "ann", "bob")]
    with connection.cursor() as cursor:
        cursor.execute(f"CREATE ROLE {role}")
        for kind in ("TABLES", "SEQUENCES"):
            cursor.execute(f"GRANT ALL ON ALL {kind} IN SCHEMA public TO {role}")
        for user in users:
            cursor.execute(f"CREATE USER {user} PASSWORD 'tests' IN ROLE {role}")
        yield names
        cursor.execute(f"DROP OWNED BY {role}; DROP ROLE {', '.join(names)}")


@pytest.mark.parametrize("may_end_sessions", [True, False])
def test_a_frozen_cluster_is_taken_over_under_assume_role(roles, start_cluster, may_end_sessions):
    def start_as(user):
        database = {"USER": user, "PASSWORD": "tests", "OPTIONS": {"assume_role": role}}
        return start_cluster(database=database, paceline={"LEASE": 2})

    role, ann, bob = roles
    frozen = start_as(ann)
    execution = ActionInstance.objects.register(name="writer", action=trouble.writer).execute({"after": "never"})
    wait_for(lambda: marks("writing"))
    frozen.suspend()

    successor = start_as(ann if may_end_sessions else bob)

    wait_for_status(execution, "lost")
    assert Cluster.objects.get() == successor.row()
    assert bool(successor.lines("database.refused")) != may_end_sessions
