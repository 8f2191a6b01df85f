import json
from contextlib import nullcontext
from itertools import pairwise

import pytest
from django.db import connection, transaction

from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.engine import Timer
from scheduled_actions.models import ActionInstance, Job
from scheduled_actions.running.admission import held_jobs_timer
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import after_an_outage, heard, slots, statuses
from tests.site.actions import Heard, register
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("concurrency", "expected"),
    [
        ("reject", ["completed", "skipped", "skipped"]),
        (" ALLOW ", ["completed"] * 3),
        ("replace", ["cancelled", "cancelled", "completed"]),
    ],
)
@pytest.mark.parametrize("around", [transaction.atomic, nullcontext])
@pytest.mark.django_db(transaction=True)
def test_runs_that_overlap_follow_the_instances_concurrency(concurrency, expected, around):
    instance = register(concurrency=concurrency, listener=Heard)
    with around():
        for _ in range(3):
            instance.execute()
    if around is nullcontext:
        assert statuses() == [status.replace("completed", "queued") for status in expected]
    drain()
    assert statuses() == expected
    assert len(heard()) == 2 * expected.count("completed")


def test_a_delayed_run_blocks_nothing_until_it_is_due():
    instance = register()
    instance.execute(delay=3600)
    instance.execute()
    advance(3601)
    assert statuses() == ["completed", "completed"]


@pytest.mark.parametrize("concurrency", ["reject", "allow", "replace"])
def test_slots_caught_up_on_run_in_turn_each_told_its_own(concurrency):
    instance = after_an_outage(IntervalTrigger(60, catch_up=10), 6, concurrency=concurrency)
    assert set(instance.executions.values_list("status", flat=True)) == {"completed"}
    assert slots(instance) == list(range(0, 600, 60))
    told = [mark.slot for mark in marks("ran")]
    assert told == sorted(set(told))
    assert len(told) == 10


def test_a_caught_up_run_does_not_wait_for_runs_that_came_after_it(settings):
    settings.PACELINE = {"QUEUES": ["other"]}
    instance = after_an_outage(IntervalTrigger(60, catch_up=2), 1, concurrency="allow")
    instance.execute()
    instance.executions.earliest().cancel()
    drain()
    assert Job.objects.ready().count() == 2


def test_a_slot_that_no_worker_takes_within_its_grace_is_skipped(settings):
    settings.PACELINE = {"QUEUES": ["other"]}
    instance = register(trigger=IntervalTrigger(600, grace=10))
    advance(11)
    assert instance.executions.get().status == "skipped"
    advance(1200)
    assert ActionInstance.objects.get().failing_since


@pytest.mark.parametrize("around", [transaction.atomic, nullcontext])
@pytest.mark.django_db(transaction=True)
def test_by_default_only_a_run_with_the_parameters_of_a_live_one_is_skipped(around):
    instance = register()
    with around():
        for user in (0, 1, 2, 1, 0, 3):
            instance.execute(parameters={"user": user, "a": 1})
        instance.execute(parameters={"a": 1, "user": 3})
    drain()
    assert [mark.user for mark in marks("ran")] == [0, 1, 2, 3]
    assert statuses() == ["completed"] * 3 + ["skipped", "skipped", "completed", "skipped"]


def test_a_run_keeps_its_turn_through_its_retries_even_against_an_older_delayed_one():
    instance = register(retry=Retry(delay=60))
    instance.execute(parameters={"user": "delayed"}, delay=30)
    instance.execute(parameters={"user": "first", "fail": 1})
    advance(61, raise_errors=False)
    assert [mark.user for mark in marks("ran")] == ["first", "first", "delayed"]


def test_a_run_that_was_held_lets_the_next_go_without_the_dispatcher(monkeypatch):
    instance, fired, fire = register(), [], Timer.fire
    monkeypatch.setattr(Timer, "fire", lambda timer: fired.append(timer.field) or fire(timer))
    for user in range(6):
        instance.execute(parameters={"user": user})
    drain()
    assert (statuses(), fired.count("due_at")) == (["completed"] * 6, 1)


def test_a_job_stored_with_no_digest_still_rejects_its_equal():
    instance = register(retry=Retry(delay=60), parameters={"fail": 1})
    instance.execute()
    drain(raise_errors=False)
    Job.objects.update(payload=json.dumps(ExecutionPayload.read(Job.objects.get().payload)._asdict()))
    instance.execute()
    advance(61)
    assert statuses() == ["completed", "skipped"]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Only there is a plan kept while the table grows.")
@pytest.mark.django_db(transaction=True)
def test_looking_for_held_jobs_reads_no_others_even_if_it_was_planned_for_an_empty_queue():
    register().execute()
    drain()
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE scheduled_actions_job")
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off")
        plan = held_jobs_timer().earliest().explain().splitlines()
    assert all("Index Cond" in below for line, below in pairwise(plan) if " on scheduled_actions_job" in line), plan
