import pytest
from django.db import IntegrityError, connection
from django.test.utils import CaptureQueriesContext

from scheduled_actions.engine import Job, bulk, clock, db
from scheduled_actions.engine.db import rows
from scheduled_actions.engine.models import Cluster

pytestmark = pytest.mark.django_db


def insert_jobs(payloads):
    return bulk.insert(Job, [{"payload": payload} for payload in payloads], due_at=clock.now(), lane="a", code="a")


def stored():
    return dict(Job.objects.values_list("pk", "payload"))


def test_many_rows_take_a_few_statements_and_their_ids_come_in_order():
    payloads = [str(number) for number in range(1200)]
    with CaptureQueriesContext(connection) as sent:
        ids = insert_jobs(payloads)
    assert len(sent) < 10 or not db.backend().has_server
    assert stored() == dict(zip(ids, payloads, strict=True))


@pytest.mark.skipif(connection.vendor != "mysql", reason="Only MySQL cannot return ids.")
@pytest.mark.parametrize("step", [1, 3])
def test_ids_are_right_where_the_server_does_not_return_them(monkeypatch, step):
    monkeypatch.setattr(type(connection.features), "can_return_rows_from_bulk_insert", False)
    monkeypatch.setattr(connection.features, "can_return_columns_from_insert", False)
    with connection.cursor() as cursor:
        cursor.execute(f"SET SESSION auto_increment_increment = {step}")
        try:
            test_many_rows_take_a_few_statements_and_their_ids_come_in_order()
        finally:
            cursor.execute("SET SESSION auto_increment_increment = DEFAULT")


def test_large_rows_are_spread_over_statements(monkeypatch):
    monkeypatch.setattr(rows, "STATEMENT_BYTES", 10_000)
    payloads = [f"{number}{'é' * 1000}" for number in range(40)]
    with CaptureQueriesContext(connection) as sent:
        ids = insert_jobs(payloads)
        bulk.update(Job, [{"id": pk, "payload": text} for pk, text in zip(ids[::-1], payloads, strict=True)])
    assert max(len(query["sql"].encode()) for query in sent) < 12_000
    assert stored() == dict(zip(ids[::-1], payloads, strict=True))


@pytest.mark.django_db(transaction=True)
def test_an_insert_of_several_statements_is_made_whole_or_not_at_all(monkeypatch):
    monkeypatch.setattr(rows, "STATEMENT_BYTES", 10)
    with pytest.raises(IntegrityError):
        insert_jobs(["fine", None])
    assert stored() == {}


def test_an_update_gives_each_row_its_own_values_of_any_type():
    now = clock.now()
    ids = bulk.insert(Cluster, [{"pid": 0}] * 3, name="", host="", machine="", started_at=now, beat_at=now, lease=1)
    changes = [
        {"id": ids[0], "pid": 2**63 - 1, "lease": 0.1, "stopping": True, "queues": ["é"], "beat_at": clock.at(1.5)},
        {"id": ids[1], "pid": -1, "lease": 2, "stopping": False, "queues": None, "beat_at": clock.at(2e9)},
        {"id": ids[2], "name": "other keys"},
    ]
    bulk.update(Cluster, changes)
    assert [Cluster.objects.values(*row).get(pk=row["id"]) for row in changes] == changes
