import pytest
from django.db import transaction

from scheduled_actions.engine import claiming, clock, queue
from scheduled_actions.engine.errors import Verdict
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.rescue import rescue
from tests.support.threads import in_threads


def claim(limit):
    return claiming.claim(claiming.Claimant("test", 1, 1, claiming.new_token()), limit)


def add(count, **shared):
    return queue.enqueue("test", [{"payload": str(number)} for number in range(count)], code="code", **shared)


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
        ({0: Verdict.NONE, 1: Verdict.NONE}, [1, 1, 0]),
        ({0: Verdict.NONE, 1: Verdict.TIMED_OUT}, [0, 1, 0]),
    ],
)
def test_a_crash_is_blamed_on_the_jobs_whose_code_was_running(running, crashes):
    ids = add(3)
    claim(3)
    rescue(Job.objects.running(), {ids[index]: verdict for index, verdict in running.items()})
    assert [job.crashes for job in claim(3)] == crashes


@pytest.mark.django_db
def test_a_job_cancelled_while_it_ran_does_not_come_back():
    add(2)
    retried, _ = claim(2)
    assert queue.cancel(Job.objects.all()) == 2
    assert not queue.requeue(retried)
    rescue(Job.objects.running())
    assert not Job.objects.exists()
