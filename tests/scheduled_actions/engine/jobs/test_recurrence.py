from datetime import timedelta

import pytest

from scheduled_actions import CronTrigger, InstanceDisabled, IntervalTrigger, OnceTrigger
from scheduled_actions.models import ActionInstance, Execution, Trigger
from scheduled_actions.testing import advance, drain, now
from tests.scheduled_actions.helpers import after_an_outage, slots
from tests.site.actions import register
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def test_times_and_end_at_bound_the_firings_and_a_start_of_now_is_not_missed():
    counted = register(trigger=IntervalTrigger(10, times=3, start_at=now()))
    ending = register(name="ending", trigger=IntervalTrigger(10, end_at=now() + timedelta(seconds=15)))
    drain()
    assert counted.executions.count() == 1
    advance(100)
    assert (slots(counted), slots(ending)) == ([0, 10, 20], [0, 10])


def test_a_run_is_told_its_slot_in_the_triggers_zone():
    register(trigger=CronTrigger("30 2 * * *", timezone="Asia/Kathmandu"))
    advance(timedelta(days=1))
    assert [mark.slot[10:] for mark in marks("ran")] == ["T02:30:00+05:45"]


def test_a_disabled_instance_is_silent_and_comes_back_on_its_phase():
    instance = register(trigger=IntervalTrigger(60))
    drain()
    stale = ActionInstance.objects.get()

    assert instance.disable()
    assert not register(trigger=IntervalTrigger(60)).enabled
    with pytest.raises(InstanceDisabled):
        stale.execute()
    advance(150)
    assert instance.enable()
    assert not instance.enable()
    advance(40)

    assert slots(instance) == [0, 180]


def test_registering_an_unchanged_trigger_neither_fires_it_early_nor_moves_it():
    instance = register(trigger=IntervalTrigger(600))
    for _ in range(4):
        advance(200)
        register(trigger=IntervalTrigger(600), parameters={"deploy": True})
    assert slots(instance) == [0, 600]


@pytest.mark.parametrize(("every", "expected"), [(1000, [0, 1000]), (200, [0, 400, 600, 800, 1000])])
def test_a_new_interval_counts_from_the_last_firing(every, expected):
    instance = register(trigger=IntervalTrigger(600))
    advance(300)
    register(trigger=IntervalTrigger(every))
    advance(750)
    assert slots(instance) == expected


def test_an_edit_does_not_drop_a_slot_that_is_due_and_has_not_fired():
    instance = register(trigger=IntervalTrigger(600))
    register(trigger=IntervalTrigger(600, catch_up=5))
    drain()
    assert slots(instance) == [0]


def test_a_trigger_that_has_ended_can_be_registered_again_and_stays_ended():
    trigger = OnceTrigger(now() + timedelta(seconds=5))
    instance = register(trigger=trigger)
    advance(10)
    register(trigger=trigger)
    advance(10)
    assert slots(instance) == [0]

    register(trigger=OnceTrigger(now() + timedelta(seconds=5)))
    advance(10)
    assert instance.executions.count() == 2


def test_a_new_trigger_counts_its_own_times():
    instance = register(trigger=IntervalTrigger(10))
    advance(105)
    register(trigger=CronTrigger("@hourly", times=3))
    advance(timedelta(days=1))
    assert instance.executions.count() == 11 + 3


def test_a_one_time_trigger_does_not_fire_again_for_a_change_of_zone():
    instance = register(trigger=OnceTrigger(at := now()))
    drain()
    register(trigger=OnceTrigger(at, timezone="Asia/Tokyo"))
    drain()
    assert instance.executions.count() == 1


def test_an_edit_leaves_a_retired_instance_silent():
    instance = register(trigger=IntervalTrigger(60))
    ActionInstance.objects.update(retired=True)
    Trigger.objects.update(wake_at=None)
    instance.change({"priority": 1}, IntervalTrigger(30))
    advance(100)
    assert not instance.executions.exists()


def test_after_an_outage_there_is_one_run_and_a_note_of_those_missed():
    instance = after_an_outage(IntervalTrigger(60), 6)
    assert list(instance.executions.values_list("status", "missed")) == [("completed", 359)]


def test_a_slot_later_than_its_grace_is_not_run():
    assert not after_an_outage(IntervalTrigger(60, grace=10), 1).executions.exists()


def test_a_long_catch_up_is_fired_in_bounded_batches(monkeypatch):
    monkeypatch.setattr("scheduled_actions.engine.jobs.recurrence.SLOTS_AT_ONCE", 10)
    for name in "abc":
        register(name=name, trigger=IntervalTrigger(60, catch_up=8))
    began = now() - timedelta(hours=1)
    Trigger.objects.update(anchor=began, next_at=began, wake_at=began)
    Trigger.timer("actions").fire()
    assert Execution.objects.count() == 16
    drain()
    assert len(marks("ran")) == 24


@pytest.mark.parametrize(
    "spec",
    [
        {"kind": "cron", "expression": "61 * * * *"},
        {"kind": "cron", "expression": "* * * * *", "timezone": "Mars/Base"},
        [1],
        "x",
    ],
)
def test_a_corrupt_trigger_is_flagged_stops_no_other_and_goes_on_when_mended(spec):
    bad = register(trigger=IntervalTrigger(600))
    for number in range(5):
        register(name=f"good {number}", trigger=IntervalTrigger(600))
    Trigger.objects.filter(instance=bad).update(spec=spec)

    drain()
    assert len(marks("ran")) == 5
    assert "cannot be read" in Trigger.objects.get(instance=bad).problem

    Trigger.objects.filter(instance=bad).update(spec=IntervalTrigger(600).to_json())
    advance(31)
    assert bad.executions.get().status == "completed"
    assert not Trigger.objects.get(instance=bad).problem


@pytest.mark.parametrize("damage", [{"parameters": "text"}, {"listeners": 3}, {"retry": [1]}])
def test_a_corrupt_instance_is_flagged_and_stops_no_other(damage):
    bad = register(trigger=IntervalTrigger(600))
    register(name="good", trigger=IntervalTrigger(600))
    ActionInstance.objects.filter(pk=bad.pk).update(**damage)
    drain()
    assert len(marks("ran")) == 1
    assert "cannot be read" in Trigger.objects.get(instance=bad).problem
