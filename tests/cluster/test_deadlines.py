"""What counts against a deadline, and who suffers when one passes."""

import os
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from django.db import connection, transaction

import workflows
from pulling import Poll, Request
from pulling.models import Pull
from scheduled_actions.models import ActionInstance
from tests.cluster.test_pulls import Turnstile
from tests.site import feeds, trouble
from tests.site.actions import hang
from tests.site.marks import let_go, marks
from tests.site.models import Country, Write
from tests.support.cluster import wait_for, wait_for_status

TIMEOUT = 5  # It also runs while the other workers start.


@contextmanager
def writes_locked():
    table = Write._meta.db_table
    with connection.cursor() as cursor:
        if connection.vendor == "mysql":
            cursor.execute(f"LOCK TABLES {table} WRITE")
            yield
            cursor.execute("UNLOCK TABLES")
            return
        with transaction.atomic():  # On SQLite, this alone locks everything.
            if connection.vendor == "postgresql":
                cursor.execute(f"LOCK TABLE {table}")
            yield


def test_waiting_for_a_locked_table_counts_against_no_deadline(start_cluster, server):
    server.answers["/post"] = turnstile = Turnstile()
    start_cluster(paceline={"HANDLER_TIMEOUT": TIMEOUT}).wait_until_up()
    feeds.Posting.pull(Request("/post", method="POST"))
    wait_for(lambda: turnstile.inside)
    instance = ActionInstance.objects.register(name="writer", action=trouble.writer, timeout=TIMEOUT)
    poll = Poll(trouble.write, name="poll", after="lock").until_true(feeds.is_ready).static_delay(1)
    with transaction.atomic():
        ends = {"completed": [instance.execute({"after": "lock"})], "succeeded": [poll.step_timeout(TIMEOUT).execute()]}
        if connection.vendor != "sqlite":  # There a step that has begun has the lock itself.
            ends["completed"].append(workflows.start(trouble.Writing("lock")))
    begun = sum(map(len, ends.values()))
    wait_for(lambda: len(marks("writing")) == begun)

    with writes_locked():
        let_go("lock")
        turnstile.opened.set()
        time.sleep(TIMEOUT + 1.5)

    assert wait_for(Pull.objects.first).status == "succeeded"
    for status, rows in ends.items():
        assert {wait_for_status(row, status, "failed", "timed_out").status for row in rows} == {status}
    assert (len(marks("writing")), Write.objects.count()) == (begun, begun + 1)


@pytest.mark.parametrize("how", ["sleep", "query", "queries"])
def test_a_stuck_handler_fails_alone_even_if_it_holds_what_others_need(start_cluster, server, how):
    server.answers |= {"/post": (turnstile := Turnstile()), "/stuck": "ok"}
    Country.objects.create(code="nl")
    feeds.Locking.pull_many([Request(f"/post?{number}", method="POST") for number in range(3)])
    cluster = start_cluster(paceline={"PULL_WORKERS": 1})
    wait_for(lambda: len(turnstile.inside) == 3)
    feeds.Stuck.pull("/stuck", properties={"how": how})
    wait_for(lambda: marks("stuck"))
    time.sleep(2)  # Past its deadline, and the grace after that.
    turnstile.opened.set()

    wait_for(lambda: Pull.objects.count() == 4)
    assert Pull.objects.filter(status="succeeded").count() == Write.objects.count() == 3
    assert "past its deadline" in Pull.objects.get(status="failed").error
    assert len(marks("stuck")) == 1
    assert wait_for(lambda: cluster.lines("worker.killed"))


def test_a_handler_that_keeps_the_gil_still_ends(start_cluster, server):
    server.answers["/stuck"] = "ok"
    feeds.Stuck.pull("/stuck", properties={"how": "gil"})
    start_cluster()
    assert "past its deadline" in wait_for(Pull.objects.first).error


def test_deadlines_hold_while_nobody_reads_the_log(start_cluster, tmp_path):
    os.mkfifo(log := tmp_path / "cluster-0.log")
    pipe = os.open(log, os.O_RDWR | os.O_NONBLOCK)
    try:
        start_cluster()
        instance = ActionInstance.objects.register(name="hang", action=hang, timeout=1)
        instance.execute({"how": "deaf"})
        worker = psutil.Process(wait_for(lambda: marks("hanging"))[0].pid)
        with suppress(BlockingIOError):
            while True:
                os.write(pipe, b"\n" * 4096)
        wait_for(lambda: not worker.is_running(), timeout=15)
    finally:
        log.unlink()
        log.touch()
        os.close(pipe)
