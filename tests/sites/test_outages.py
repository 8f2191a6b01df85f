"""Databases that go away, and connections that go silent."""

import os
import subprocess
import sys
import time

import pytest
from django.core.management import call_command
from django.db import OperationalError, connection, transaction

import workflows
from pulling import Poll, Request
from pulling.models import Pull
from pulling.testing import respond
from scheduled_actions import signals, syncing
from scheduled_actions.engine import clock, db
from scheduled_actions.models import ActionInstance, Cluster, Job
from scheduled_actions.testing import advance
from tests.site import feeds, trouble
from tests.site.actions import Note
from tests.site.marks import let_go, marks
from tests.site.models import Write
from tests.sites.work import ANSWERS
from tests.support.cluster import PATIENCE, wait_for, wait_for_status
from tests.support.databases import PostgreSQL
from tests.support.signals import connected
from tests.support.vendors import on_postgresql, with_a_server


def a_poll_whose_callback_holds_its_lock():
    poll = Poll(feeds.look, name="p").until_true(feeds.is_ready).static_delay(1)
    state = poll.then(feeds.keep, name="kept", hold_on="callback").execute()
    wait_for(lambda: marks("kept"))
    return state


@on_postgresql
def test_two_outages_under_load_expire_no_lease_and_no_deadline(servers, switch_database, start_cluster, server):
    database = servers.enter_context(PostgreSQL())
    switch_database(HOST=database.host, PORT=database.port, NAME="postgres", USER="postgres")
    call_command("migrate", run_syncdb=True, verbosity=0)
    server.answers |= ANSWERS
    patience = {"LEASE": 3, "HANDLER_TIMEOUT": 3}
    clusters = [start_cluster(paceline=patience) for _ in range(2)]
    long_action = ActionInstance.objects.register(name="long", action=Note).execute({"hold": "action"})
    wait_for(lambda: Cluster.objects.count() == 2 and marks("ran"))
    feeds.Recording.pull_many([f"/pull?{number}" for number in range(1000)])
    wait_for(Write.objects.exists)

    for seconds in (4.5, 1):
        database.kill()
        connection.close()
        clusters += [start_cluster(paceline=patience)] if len(clusters) == 2 else []
        time.sleep(seconds)  # The outage itself: the first is longer than the lease.
        database.start()
        before = Write.objects.count()
        wait_for(lambda before=before: Write.objects.count() > min(before, 999))

    wait_for(lambda: Pull.objects.count() == 1000 and Cluster.objects.count() == 3)
    let_go("action")
    assert wait_for_status(long_action, "completed", "lost").status == "completed"
    assert Write.objects.count() == Write.objects.values("name").distinct().count() == 1000
    assert not [line for cluster in clusters for line in cluster.lines("cluster.lost") + cluster.lines("worker.killed")]


@pytest.mark.django_db
def test_a_connection_that_goes_silent_at_any_step_of_its_opening_is_replaced(proxy):
    steps = 20  # More than any driver and Django take.
    proxy.freeze_new_ones_at = list(range(1, steps + 1))
    command = [sys.executable, "-m", "tests.sites.connecting", str(steps)]
    environment = os.environ | {"DATABASE_URL": proxy.url}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE, check=True)
    assert f"answered: {steps}" in done.stdout


def test_connections_that_go_silent_are_replaced_and_their_locks_freed(proxy, start_cluster, server):
    server.answers |= ANSWERS
    cluster = start_cluster(database={"PORT": proxy.port}, paceline={"LEASE": 4})
    feeds.Recording.pull("/pull?before")
    wait_for(Pull.objects.exists)
    state = a_poll_whose_callback_holds_its_lock()

    proxy.freeze()
    let_go("callback")
    feeds.Recording.pull("/pull?after")

    wait_for_status(state, "succeeded")
    wait_for(lambda: Pull.objects.count() == 2)
    assert sorted(Write.objects.values_list("name", flat=True)) == ["kept", "pull?after", "pull?before"]
    assert cluster.lines("database.silent")
    assert cluster.lines("database.reconnected")
    assert cluster.stop() == 0


def test_a_network_that_holds_all_bytes_fails_nothing(proxy, start_cluster, server):
    server.answers |= ANSWERS
    cluster = start_cluster(database={"PORT": proxy.port}, paceline={"LEASE": 4, "HANDLER_TIMEOUT": 5}).wait_until_up()
    execution = ActionInstance.objects.register(name="writer", action=trouble.writer).execute({"after": "stall"})
    wait_for(lambda: marks("writing"))
    feeds.Posting.pull(Request("/pull", method="POST", properties={"before": "stall"}))
    unit = workflows.start(trouble.Writing("stall"))
    wait_for(lambda: marks("handling") and len(marks("writing")) == 2)

    proxy.freeze(new_ones_too=True)
    let_go("stall")
    wait_for(lambda: cluster.lines("database.silent"))
    time.sleep(4.5)  # With the half lease that has passed, this is past the deadlines and their grace.
    proxy.resume()

    assert wait_for(Pull.objects.first).status == "succeeded"
    assert [wait_for_status(row, "completed", "failed").status for row in (execution, unit)] == ["completed"] * 2
    assert sorted(Write.objects.values_list("name", flat=True)) == ["action", "pull", "step"]


@on_postgresql
def test_a_locked_job_table_cuts_no_connection_of_a_running_action(start_cluster):
    cluster = start_cluster(paceline={"LEASE": 2})
    execution = ActionInstance.objects.register(name="long", action=trouble.in_a_transaction).execute()
    wait_for(lambda: marks("writing"))
    with transaction.atomic():
        connection.cursor().execute(f"LOCK TABLE {Job._meta.db_table}")
        wait_for(lambda: cluster.lines("database.silent"))
    wait_for(lambda: cluster.lines("database.reconnected"))
    assert {"migrate" in line["message"] for line in cluster.lines("database.lost")} == {False}
    time.sleep(1)  # Long enough for every watchdog to have acted.
    let_go("outage")
    assert wait_for_status(execution, "completed", "failed").status == "completed"


def test_a_stop_during_an_outage_keeps_the_result_of_finished_work(proxy, start_cluster):
    cluster = start_cluster(database={"PORT": proxy.port}, paceline={"LEASE": 1})
    execution = ActionInstance.objects.register(name="note", action=Note).execute({"hold": "outage"})
    wait_for(lambda: marks("ran"))
    proxy.drop(refuse=True)
    cluster.process.terminate()
    let_go("outage")
    time.sleep(3)  # The outage itself, which is longer than the lease.
    proxy.resume()
    assert cluster.process.wait(60) == 0
    execution.refresh_from_db()
    assert execution.status == "completed"


@with_a_server
def test_a_cluster_that_freezes_in_a_transaction_keeps_no_lock_past_its_lease(start_cluster):
    frozen = start_cluster(paceline={"LEASE": 2})
    state = a_poll_whose_callback_holds_its_lock()
    frozen.suspend()
    let_go("callback")
    start_cluster(paceline={"LEASE": 2})
    wait_for_status(state, "succeeded")
    assert Write.objects.count() == 1


def fail(*_, **__):
    raise OperationalError("the server has gone away")


@with_a_server
def test_the_clock_runs_on_through_an_outage(transactional_db, monkeypatch):
    before = clock.time()
    monkeypatch.setattr(clock, "_sync_at", 0)
    monkeypatch.setattr(db.backend(), "read_clock", fail)
    assert before < clock.time() < before + 60


def test_a_handler_that_loses_every_deadlock_keeps_its_response_and_its_tries(db, monkeypatch):
    monkeypatch.setattr(feeds.Recording, "on_response", fail)
    with respond({"http://provider.test/a": "ok"}) as sent:
        feeds.Recording.pull("/a")
        advance(30, raise_errors=False)
        monkeypatch.setattr(feeds.Recording, "on_response", lambda *_: None)
        advance(30)
    assert (len(sent), Pull.objects.get().status) == (1, "succeeded")


def test_a_start_that_an_outage_cuts_short_does_not_count(db):
    with connected(fail, signals.cluster_started), pytest.raises(OperationalError):
        syncing.start()


def test_nor_does_one_that_finds_the_disk_full(db):
    with connected(lambda **_: trouble.fill_the_disk("start", 1), signals.cluster_started):
        with pytest.raises(OSError, match="No space"):
            syncing.start()
        syncing.start()
    assert len(marks("start")) == 2
