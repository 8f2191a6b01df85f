from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from scheduled_actions.engine import Job, db, queue
from scheduled_actions.engine.db.portable import execute, fetch

pytestmark = [pytest.mark.django_db, pytest.mark.database]


@pytest.fixture
def ids():
    return queue.enqueue("actions", [{"code": "it's", "ref": ref} for ref in ("a", "b%s'", "c", None)])


def test_a_query_is_built_once_for_each_shape_of_its_arguments(ids):
    built = []

    @db.built_once("id", "ref")
    def find(among, ref):
        built.append(len(among))
        return Job.objects.filter(pk__in=among, code="it's").exclude(ref=ref).order_by("pk")

    assert find(ids[:3], "a") == [(ids[1], "b%s'"), (ids[2], "c")]
    assert [row.ref for row in find(set(ids), "b%s'")] == ["a", "c", None]
    assert [row.ref for row in find(ids[2:], None)] == ["c"]
    assert (find([], "a"), built) == ([], [4, 2, 0])


def test_instances_are_as_the_orm_gives_them(ids):
    due_by = db.built_once()(lambda moment, *, lock: Job.objects.filter(due_at__lte=moment).locked(skip=lock))
    found = sorted(due_by(timezone.now() + timedelta(hours=1), lock=True), key=lambda job: job.pk)
    assert [(vars(job) | {"_state": job._state.db}, type(job.cancelled)) for job in found] == [
        (vars(job) | {"_state": "default"}, bool) for job in Job.objects.order_by("pk")
    ]
    assert due_by(timezone.now() - timedelta(hours=1), lock=True) == []


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL's planner is pinned.")
@pytest.mark.parametrize("ref", ["a", "none"])
def test_the_planner_is_left_as_it_was(ids, ref):
    with connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = on; SET LOCAL jit = on")
        db.built_once("id")(lambda ref: Job.objects.filter(ref=ref))(ref)
        cursor.execute("SELECT current_setting('enable_seqscan'), current_setting('jit')")
        assert cursor.fetchone() == ("on", "on")


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only PostgreSQL compiles queries.")
def test_nothing_is_compiled_while_reading_few_rows():
    execute("SET LOCAL jit = on")
    with db.backend().reading_few_rows():
        assert fetch("SHOW jit") == [("off",)]
    assert fetch("SHOW jit") == [("on",)]
