import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduled_actions.engine import Job, claiming, clock, db, queue
from scheduled_actions.engine.models import MissingCode
from tests.scheduled_actions.engine.jobs.support import add, claim, claimant

pytestmark = pytest.mark.django_db


def test_each_queue_with_work_comes_with_its_best_ready_job():
    add(1, queue="running")
    claim(1)
    add(1, queue="waiting", due_at=clock.time() + 60)
    queue.enqueue("other", [{"queue": "a", "code": "code", "priority": -9}])
    add(2, queue="a", priority=5)
    urgent, plain, capital = add(2, queue="a", priority=-1), add(2), add(1, queue="A")
    assert claiming.queues_with_work("test") == {"a": (-1, urgent[0]), "": (0, plain[0]), "A": (0, capital[0])}
    assert claiming.queues_with_work("idle") == {}


@pytest.mark.skipif(connection.vendor != "mysql", reason="It reads MySQL's counters.")
@pytest.mark.parametrize("queues", [1, 3])
def test_finding_the_queues_does_not_read_their_backlogs(queues):
    def rows_read():
        with connection.cursor() as cursor:
            cursor.execute("SHOW SESSION STATUS LIKE 'Handler_read%'")
            return sum(int(count) for _, count in cursor.fetchall())

    for name in range(queues):
        add(1500, queue=str(name))
    before = rows_read()
    assert len(claiming.queues_with_work("test")) == queues
    assert rows_read() - before < 200


def test_a_claim_takes_the_best_jobs_of_all_queues_and_passes_over_missing_code():
    MissingCode.objects.create(cluster=1, code="missing")
    add(1, queue="a", code="missing")
    ids = [pk for name in "abcabc" for pk in add(1, queue=name)]
    urgent = add(1, queue="d", priority=-1)
    assert [job.id for job in claim(5)] == urgent + ids[:4]


def test_a_claim_does_not_ask_every_queue():
    ids = queue.enqueue("test", [{"queue": str(number)} for number in range(1100)], code="code")
    (urgent,) = add(1, queue="999", priority=-1)
    heads = {str(number): (0, pk) for number, pk in enumerate(ids)} | {"999": (-1, urgent)}
    assert claiming.queues_with_work("test") == heads
    with CaptureQueriesContext(connection) as sent:
        assert [job.id for job in claim(2)] == [urgent, ids[0]]
    assert len(sent) < 12


def test_a_store_can_claim_the_jobs_that_it_chooses():
    ids, who = add(4), claimant()
    with db.transaction():
        chosen = claiming.read_locked(Job.objects.ready().order_by("pk").exclude(payload="0"), who, 2)
        jobs = claiming.take(chosen, who)
    assert queue.still_held(jobs) == set(ids[1:3])
    assert Job.objects.ready().count() == 2
