"""Each way of sending hand-written SQL gives the same results."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from django.db import DataError, Error, connection, connections
from django.db.transaction import TransactionManagementError, atomic, on_commit, set_rollback

from scheduled_actions.engine import db
from scheduled_actions.engine.db.postgresql import sql, statements
from scheduled_actions.engine.db.postgresql.statements import Statement, run
from scheduled_actions.engine.errors import ClaimLost
from scheduled_actions.engine.models import MissingCode
from tests.support.cluster import wait_for
from tests.support.vendors import on_postgresql

pytestmark = [on_postgresql, pytest.mark.django_db(transaction=True)]

add = Statement(
    "add", "INSERT INTO scheduled_actions_missingcode (cluster, code) VALUES (1, %(code)s::text) RETURNING 1"
)
divide = Statement("divide", "SELECT 1 / %(by)s::int")
fence = Statement("fence", f"SELECT {sql.require_claims('%(holds)s::bool')}")
setting = Statement("setting", "SELECT current_setting(%(name)s::text)")
pinned = Statement("pinned", "SELECT current_setting('enable_seqscan')", by_index=True)
echo = Statement(
    "echo", "SELECT %(a)s::text, %(b)s::bigint, %(c)s::bool, %(d)s::timestamptz, %(e)s::text[], %(f)s::float8"
)
sleep = Statement("sleep", "SELECT pg_sleep(1000)")


@pytest.fixture(params=["pipeline", "prepared", "plain"], autouse=True)
def way(request):
    connection.ensure_connection()
    if request.param != "plain":
        db.backend().open_session(connection, [1])
        assert connection.paceline_session.pipeline
    if request.param == "prepared":
        connection.paceline_session.pipeline = None
    yield request.param
    connection.close()
    connection.paceline_session = None


def elsewhere(work):
    def and_close():
        try:
            return work()
        finally:
            connections.close_all()

    with ThreadPoolExecutor() as pool:
        return pool.submit(and_close).result()


def committed():
    return elsewhere(lambda: sorted(MissingCode.objects.values_list("code", flat=True)))


def sleepers(column="pid"):
    with connection.cursor() as cursor:
        cursor.execute(
            f"SELECT {column} FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND datname = current_database()"
        )
        return cursor.fetchall()


@pytest.mark.parametrize("text", ["", "it's 100% \\ é 🙂", "x" * 20_000_000, None], ids=lambda text: str(text)[:5])
def test_values_come_back_as_they_went(text):
    values = {"a": text, "b": -(2**62), "c": False, "d": datetime(2030, 1, 2, tzinfo=UTC), "e": ["a,b", '"'], "f": 0.1}
    assert echo(**values) == [tuple(values.values())]


def test_calls_are_one_transaction_and_give_the_last_ones_rows():
    assert run(add.given(code="a"), divide.given(by=-1)) == [(-1,)]
    with pytest.raises(DataError):
        run(add.given(code="b"), divide.given(by=0), add.given(code="c"))
    assert divide(by=1) == [(1,)]
    assert committed() == ["a"]


def test_a_first_statement_joins_the_callers_transaction():
    add(code="a")
    with atomic():
        add(code="b")
        set_rollback(True)
        with pytest.raises(TransactionManagementError):
            add(code="c")
    assert committed() == ["a"]


@pytest.mark.parametrize("earlier", [[], ["b"]])
def test_an_ending_commits_at_once_unless_a_claim_is_lost(earlier):
    def write(holds):
        for code in earlier:
            MissingCode.objects.create(cluster=1, code=code)
        statements.run_strictly(add.given(code="a"), fence.given(holds=holds), ending="COMMIT")

    for _ in range(2):  # The first also prepares.
        with pytest.raises(ClaimLost), atomic():
            write(False)
    with atomic():
        write(True)
        assert committed() == ["a", *earlier]


def test_a_division_by_zero_is_not_taken_for_a_lost_claim():
    with pytest.raises(DataError):
        statements.run_strictly(divide.given(by=0))


def test_only_an_outermost_transaction_with_no_hooks_commits_early_and_only_by_the_pipeline(way):
    with atomic():
        assert statements.early_commit() == ("COMMIT" if way == "pipeline" else None)
        with atomic(savepoint=False):
            assert statements.early_commit() is None
        on_commit(list)
        assert statements.early_commit() is None


def test_a_change_of_encoding_or_time_zone_changes_no_value():
    values = {"a": "é", "b": 1, "c": True, "d": datetime(2030, 1, 2, tzinfo=UTC), "e": ["é"], "f": 1.0}
    with atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL client_encoding = 'LATIN1'; SET LOCAL TIME ZONE 'Asia/Tokyo'")
        echo(**values)
        add(code="é")
    assert committed() == ["é"]
    assert echo(**values) == [tuple(values.values())]


def test_user_code_that_listens_hears_what_arrived_during_a_statement():
    heard = []
    connection.connection.add_notify_handler(lambda notice: heard.append(notice.payload))
    connection.connection.execute(f"LISTEN {sql.CHANNEL}")
    sql.notify(lane="news")
    assert heard == ["news"]


def test_a_statement_can_be_sent_inside_user_codes_own_pipeline():
    divide(by=1)
    with connection.connection.pipeline():
        theirs = connection.connection.execute("SELECT 7")
        assert divide(by=1) == [(1,)]
    assert theirs.fetchall() == [(7,)]


@pytest.mark.parametrize("way", ["pipeline", "prepared"], indirect=True)
def test_statements_that_user_code_has_discarded_are_a_passing_fault():
    divide(by=1)
    connection.connection.execute("DISCARD ALL")
    with pytest.raises(Error) as caught:
        divide(by=1)
    assert db.is_transient(caught.value)


def test_a_pinned_planner_is_let_go_with_the_transaction():
    assert pinned() == [("off",)]
    assert setting(name="enable_seqscan") == [("on",)]


def test_the_sites_isolation_level_is_kept():
    connection.connection.isolation_level = connection.Database.IsolationLevel.REPEATABLE_READ
    setting(name="transaction_isolation")
    with atomic():
        assert setting(name="transaction_isolation") == [("repeatable read",)]


def when_asleep(act):
    threading.Thread(target=elsewhere, args=[lambda: wait_for(sleepers) and act()]).start()


def test_a_connection_that_is_ended_mid_way_is_a_passing_fault():
    when_asleep(lambda: sleepers("pg_terminate_backend(pid)"))
    with pytest.raises(Error) as caught:
        sleep()
    assert db.is_transient(caught.value)


def test_an_interrupt_ends_the_query_on_the_server():
    connection.connection.execute("SET client_connection_check_interval = 0")  # A mere hang-up would not end it.
    former = signal.signal(signal.SIGUSR2, signal.default_int_handler)
    when_asleep(lambda: os.kill(os.getpid(), signal.SIGUSR2))
    with pytest.raises(KeyboardInterrupt), atomic():
        sleep()
    signal.signal(signal.SIGUSR2, former)
    wait_for(lambda: not elsewhere(sleepers))


def test_an_error_has_its_drivers_class_and_code():
    with pytest.raises(DataError) as caught:
        divide(by=0)
    assert type(caught.value.__cause__) is connection.Database.errors.DivisionByZero
    assert statements.sqlstate(caught.value) == "22012"
