from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections, transaction
from django.test.utils import CaptureQueriesContext

from scheduled_actions.engine import ClaimLost, Job, StopReason, bulk, clock, queue
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.engine.models import Cluster, MissingCode
from tests.scheduled_actions.engine.jobs.support import add, claim
from tests.support.threads import in_threads
from tests.support.vendors import needs_row_locks, on_postgresql


@pytest.mark.django_db(transaction=True)
def test_racing_workers_claim_each_job_once():
    ids = add(200)

    def work():
        taken = []
        while Job.objects.ready().exists():
            taken += [job.id for job in claim(7)]
        return taken

    assert sorted(pk for taken in in_threads(*[work] * 4) for pk in taken) == ids


@pytest.mark.django_db
def test_work_due_in_the_future_is_not_claimed():
    add(1, due_at=clock.time() + 60)
    assert claim(1) == []


@pytest.mark.django_db
def test_a_rescued_job_is_fenced_against_its_old_claim_even_beside_its_new_one():
    add(2)
    stale, _ = claim(2)
    rescue(Job.objects.running())
    first, second = claim(2)

    with transaction.atomic():
        assert queue.finish([stale, second]) == {second.id}
    assert not queue.requeue(stale)
    assert Job.objects.get().claim == first.claim


@pytest.mark.django_db
@pytest.mark.parametrize(
    ("running", "crashes"),
    [
        ({}, [1, 1, 1]),
        ({0: StopReason.NONE, 1: StopReason.NONE}, [1, 1, 0]),
        ({0: StopReason.NONE, 1: StopReason.TIMED_OUT}, [0, 1, 0]),
    ],
)
def test_a_crash_is_blamed_on_the_jobs_whose_code_was_running(running, crashes):
    ids = add(3)
    claim(3)
    rescue(Job.objects.running(), {ids[index]: stop_reason for index, stop_reason in running.items()})
    assert [job.crashes for job in claim(3)] == crashes


@pytest.mark.django_db
def test_a_job_cancelled_while_it_ran_does_not_come_back():
    add(2)
    retried, _ = claim(2)
    assert queue.cancel(Job.objects.all()) == 2
    assert not queue.requeue(retried)
    rescue(Job.objects.running())
    assert not Job.objects.exists()


@pytest.mark.django_db
def test_each_requeued_job_gets_its_own_values_unless_it_was_lost_or_cancelled():
    add(6, crashes=2)
    later, sooner, moved, blamed, lost, cancelled = claim(6)
    Job.objects.filter(pk=lost.id).update(claim=1)
    queue.cancel(Job.objects.filter(pk=cancelled.id))
    moment = clock.at(2e9)

    requeued = queue.requeue_many(
        [
            (later, {"due_at": 2e9 + 0.5, "tries": 2**62, "outage_at": moment}),
            (sooner, {"due_at": 2e9, "tries": 1, "outage_at": None}),
            (moved, {"queue": "it's 100%s", "payload": "é🙂"}),
            (blamed, {"crashes": 3, "stop_reason": StopReason.TIMED_OUT}),
            (lost, {"tries": 9}),
            (cancelled, {}),
        ]
    )

    assert requeued == {later.id, sooner.id, moved.id, blamed.id}
    columns = "state", "wake_at", "tries", "outage_at", "queue", "payload", "crashes", "stop_reason", "claim"
    assert list(Job.objects.order_by("pk").values_list(*columns)) == [
        (Job.State.WAITING, clock.at(2e9 + 0.5), 2**62, moment, "", "0", 0, 0, None),
        (Job.State.WAITING, moment, 1, None, "", "1", 0, 0, None),
        (Job.State.READY, None, 0, None, "it's 100%s", "é🙂", 0, 0, None),
        (Job.State.READY, None, 0, None, "", "3", 3, StopReason.TIMED_OUT, None),
        (Job.State.RUNNING, None, 0, None, "", "4", 2, 0, 1),
    ]


@pytest.mark.django_db
@pytest.mark.parametrize("change", [queue.requeue_many, queue.update_claimed])
def test_changing_many_jobs_takes_a_few_statements(change):
    add(1200)
    jobs = claim(1200)
    with CaptureQueriesContext(connection) as sent:
        changed = change([(job, {"tries" if job.id % 2 else "priority": job.id}) for job in jobs])
    assert len(sent) < 10
    assert changed == {job.id for job in jobs}
    assert all(job.tries + job.priority == job.pk for job in Job.objects.all())


@needs_row_locks
@pytest.mark.django_db(transaction=True)
def test_updating_claimed_jobs_keeps_their_claims_and_skips_those_locked_or_lost():
    add(3)
    jobs = free, locked, lost = claim(3)
    Job.objects.filter(pk=lost.id).update(claim=1)

    with transaction.atomic(), ThreadPoolExecutor(1) as other:
        queue.hold(locked)
        updated = other.submit(queue.update_claimed, [(job, {"payload": "new"}) for job in jobs]).result(timeout=20)
        other.submit(connections.close_all)

    assert updated == {free.id}
    assert list(Job.objects.order_by("pk").values_list("payload", flat=True)) == ["new", "1", "2"]
    assert queue.still_held(jobs) == {free.id, locked.id}


def records(rows):
    now = clock.now()
    cluster = {"name": "", "host": "", "machine": "", "pid": 1, "lease": 0.5, "queues": None, "workers": [{"a": "é"}]}
    return [
        bulk.Insertion(MissingCode, [{"code": "100%"}] * rows, {"cluster": 7}),
        bulk.Insertion(Cluster, [cluster], {"started_at": now, "beat_at": now}),
    ]


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("rows", [0, 1, 3])
@pytest.mark.parametrize("count", [1, 2])
def test_jobs_end_with_their_records_or_not_at_all(count, rows):
    add(count)
    jobs = claim(count)

    with pytest.raises(ClaimLost):
        queue.finish_all([*jobs[:-1], jobs[-1]._replace(claim=1)], records(rows))
    assert (Job.objects.count(), MissingCode.objects.count(), Cluster.objects.count()) == (count, 0, 0)

    queue.finish_all(jobs, records(rows))
    assert not Job.objects.exists()
    assert list(MissingCode.objects.values_list("cluster", "code")) == [(7, "100%")] * rows
    assert Cluster.objects.values_list("queues", "workers", "declared").get() == (None, [{"a": "é"}], [])


@on_postgresql
@pytest.mark.django_db(transaction=True)
def test_one_job_and_its_records_are_written_and_committed_in_one_round_trip(django_assert_num_queries):
    add(1)
    jobs, written = claim(1), records(1)
    with transaction.atomic():
        with django_assert_num_queries(1):
            queue.finish_all(jobs, written, chain=True)
        transaction.set_rollback(True)
    assert (Job.objects.count(), MissingCode.objects.count()) == (0, 1)


@pytest.mark.django_db
@pytest.mark.parametrize("end", [queue.finish, lambda jobs: queue.discard(list(Job.objects.all()), "expired")])
def test_the_ends_of_many_watched_jobs_are_posted_together(end):
    queue.enqueue("test", [{"ref": f"row:{number}"} for number in range(30)], code="code", watched=True)
    jobs = claim(30)
    with CaptureQueriesContext(connection) as sent:
        end(jobs)
    assert len(sent) < 8
    assert Job.objects.exclude(lane="test").count() == 30
