from contextlib import nullcontext

import pytest
from django.db import transaction

from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Job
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
