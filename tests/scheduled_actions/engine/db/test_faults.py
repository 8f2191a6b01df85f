from contextlib import ExitStack

import pytest
from django.db import Error, OperationalError, connection
from django.db.transaction import atomic

from scheduled_actions.engine import clock, db
from scheduled_actions.engine.models import Job


@pytest.mark.parametrize("code", [1021, 1034, 1712, 1047, 1114, 1203, 1226, 1836, 2005])
def test_a_mysql_server_that_cannot_serve_for_now_is_waited_for(code):
    assert db.is_transient(OperationalError(code, "Not now"))


def test_a_mysql_error_that_the_query_caused_is_lasting():
    assert db.is_transient(OperationalError(1030, "Got error 28 - 'No space left on device' from storage engine"))
    assert not db.is_transient(OperationalError(1030, "Got error 139 - 'Too big row' from storage engine"))
    assert not db.is_transient(OperationalError(1038, "Out of sort memory"))
    assert not db.is_transient(OperationalError(1054, "Unknown column"))


@pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL's codes")
@pytest.mark.parametrize(
    ("name", "transient"),
    [("disk_full", True), ("io_error", True), ("index_corrupted", True), ("configuration_limit_exceeded", False)],
)
def test_a_failing_disk_on_postgresql_is_waited_for_but_not_a_query_over_its_limit(transactional_db, name, transient):
    with pytest.raises(Error) as caught, connection.cursor() as cursor:
        cursor.execute(f"DO $$ BEGIN RAISE {name}; END $$")
    assert db.is_transient(caught.value) == transient


@pytest.mark.skipif(connection.vendor != "sqlite", reason="SQLite's codes")
@pytest.mark.parametrize("depth", [0, 1, 2, 3])
def test_a_full_sqlite_file_is_waited_for_however_deep_the_transaction(transactional_db, depth):
    def fill():
        with ExitStack() as blocks, connection.cursor() as cursor:
            for _ in range(depth):
                blocks.enter_context(atomic())
            cursor.execute("UPDATE scheduled_actions_job SET payload = zeroblob(50000000) WHERE id = %s", [job.pk])

    job = Job.objects.create(lane="any", code="any", due_at=clock.now())
    connection.cursor().execute("PRAGMA max_page_count = 1")  # SQLite raises it to the present size.
    try:
        with pytest.raises(Error) as caught:
            fill()
    finally:
        db.discard_connection()
    assert db.is_transient(caught.value)
