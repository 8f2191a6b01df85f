from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction
from django.test import override_settings

from scheduled_actions import Action, CronTrigger, InstanceDisabled, IntervalTrigger, OnceTrigger, Retry
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.testing import advance, drain, now
from tests.site.actions import Note, quiet
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def register(**options):
    return ActionInstance.objects.register(**{"name": "note", "action": Note} | options)


def slots(instance):
    """Return the seconds from the instance's first slot to each."""
    moments = list(instance.executions.order_by("pk").values_list("scheduled_for", flat=True))
    return [(moment - moments[0]).total_seconds() for moment in moments]


def plain_function(context):
    pass


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"name": None}, "name"),
        ({"name": "  "}, "name"),
        ({"name": "x" * 201}, "name"),
        ({"name": "a\0b"}, "name"),
        ({"action": None}, "action"),
        ({"action": "os.system"}, "action"),
        ({"action": plain_function}, "action"),
        ({"action": Action}, "action"),
        ({"action": dict}, "action"),
        ({"parameters": {"at": datetime.now(UTC)}}, r"parameters\['at'\]"),
        ({"parameters": [1]}, "parameters"),
        ({"timeout": -1}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
        ({"owners": ["ops@example.com", "not an address"]}, "owners"),
        ({"watchers": "a@example.com\nBcc: b@example.com"}, "watchers"),
        ({"listener": Note}, "listener"),
        ({"concurrency": "sometimes"}, "concurrency"),
        ({"priority": 2**63}, "priority"),
        ({"retry": 3}, "retry"),
        ({"retry": Retry(when=lambda error: True)}, "when"),
        ({"trigger": "* * * * *"}, "trigger"),
        ({"trigger": CronTrigger("0 0 30 2 *")}, "trigger would never fire"),
    ],
)
def test_a_bad_option_is_refused_by_name_and_nothing_is_stored(options, field):
    with pytest.raises(ValueError, match=field):
        register(**options)
    assert not ActionInstance.objects.exists()


def test_registering_again_updates_the_one_row_and_names_differ_by_case():
    first = register(parameters={"size": 1}, trigger=IntervalTrigger(60))
    second = register(parameters={"size": 2})
    register(name="NOTE")

    assert (second.pk, second.group) == (first.pk, "default")
    assert ActionInstance.objects.get(name="note").parameters == {"size": 2}
    assert ActionInstance.objects.count() == 2
    assert not Trigger.objects.exists()


def test_an_ad_hoc_run_lays_its_parameters_over_the_instances_and_waits_for_its_delay():
    execution = register(parameters={"a": 1, "b": 1}).execute(parameters={"b": 2**70}, delay=60)

    advance(59)
    assert not marks()
    advance(2)

    execution.refresh_from_db()
    assert (execution.status, execution.result) == ("completed", {"a": 1, "b": 2**70})
    assert execution.scheduled_for <= execution.started_at <= execution.ended_at


def test_nothing_runs_after_a_rollback():
    instance = register()
    with transaction.atomic():
        instance.execute()
        transaction.set_rollback(True)
    drain()
    assert not marks()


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


def after_an_outage(trigger, hours, **options):
    instance = register(trigger=trigger, **options)
    began = now() - timedelta(hours=hours) + timedelta(seconds=30)
    Trigger.objects.update(anchor=began, next_at=began, wake_at=began)
    drain()
    return instance


def test_after_an_outage_there_is_one_run_and_a_note_of_those_missed():
    instance = after_an_outage(IntervalTrigger(60), 6)
    assert list(instance.executions.values_list("status", "missed")) == [("completed", 359)]


@pytest.mark.parametrize("concurrency", ["reject", "allow", "replace"])
def test_slots_caught_up_on_run_in_turn_each_told_its_own(concurrency):
    instance = after_an_outage(IntervalTrigger(60, catch_up=10), 6, concurrency=concurrency)
    assert set(instance.executions.values_list("status", flat=True)) == {"completed"}
    assert slots(instance) == list(range(0, 600, 60))
    told = [mark.slot for mark in marks("ran")]
    assert told == sorted(set(told))
    assert len(told) == 10


def test_a_slot_later_than_its_grace_is_not_run():
    assert not after_an_outage(IntervalTrigger(60, grace=10), 1).executions.exists()


def test_a_slot_that_no_worker_takes_within_its_grace_is_skipped(settings):
    settings.PACELINE = {"QUEUES": ["other"]}
    instance = register(trigger=IntervalTrigger(600, grace=10))
    advance(11)
    assert instance.executions.get().status == "skipped"
    advance(1200)
    assert ActionInstance.objects.get().failing_since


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


def test_lower_priorities_run_first_across_queues():
    for name, priority, queue in [("c", 5, "a"), ("a", -5, "z"), ("d", 5, "z"), ("b", 0, "a")]:
        register(name=name, priority=priority, queue=queue, parameters={"which": name}).execute()
    drain()
    assert [mark.which for mark in marks("ran")] == ["a", "b", "c", "d"]


def test_only_the_queues_in_the_setting_are_run(settings):
    settings.PACELINE = {"QUEUES": ["default"]}
    heavy, light = register(name="heavy", queue="heavy").execute(), register().execute()
    drain()
    assert [Execution.objects.get(pk=each.pk).status for each in (heavy, light)] == ["queued", "completed"]


def test_a_renamed_action_runs_by_its_alias_and_a_missing_one_waits():
    renamed, gone = register(), register(name="gone")
    ActionInstance.objects.filter(pk=renamed.pk).update(action="tests.site.actions.FormerNote")
    ActionInstance.objects.filter(pk=gone.pk).update(action="tests.site.actions.Gone")
    gone.execute(), renamed.execute()
    drain()
    assert (renamed.executions.get().status, gone.executions.get().status) == ("completed", "queued")


def test_deleting_an_instance_cancels_its_work_and_removes_its_history_in_batches(monkeypatch):
    monkeypatch.setattr("scheduled_actions.engine.pruning.BATCH", 2)
    instance = register(action=quiet, concurrency="allow", trigger=IntervalTrigger(1))
    advance(6)
    instance.execute(delay=60)

    instance.delete()
    assert 0 < Execution.objects.count() < 8
    drain()

    assert not Execution.objects.exists()
    assert not Job.objects.exists()
    assert not Trigger.objects.exists()


def test_old_history_is_pruned_but_not_live_work_or_the_latest_executions(settings):
    settings.PACELINE = {"KEEP_EXECUTIONS": 2}
    instance = register(action=quiet, trigger=IntervalTrigger(60, times=5))
    advance(300)
    waiting = register(name="later").execute(delay=timedelta(days=90))
    latest = list(instance.executions.order_by("pk").values_list("pk", flat=True))[-2:]

    advance(timedelta(days=29))
    assert Execution.objects.count() == 6
    advance(timedelta(days=2))
    assert sorted(Execution.objects.values_list("pk", flat=True)) == [*latest, waiting.pk]


def test_a_new_trigger_counts_its_own_times():
    instance = register(trigger=IntervalTrigger(10))
    advance(105)
    register(trigger=CronTrigger("@hourly", times=3))
    advance(timedelta(days=1))
    assert instance.executions.count() == 11 + 3


def test_runs_that_wait_follow_their_instance_to_its_new_code():
    instance = register()
    ActionInstance.objects.update(action="tests.site.actions.Gone")
    instance.execute()
    drain()
    register(action=quiet)
    drain()
    assert (instance.executions.get().status, instance.executions.get().action) == (
        "completed",
        "tests.site.actions.quiet",
    )


def test_a_long_catch_up_is_fired_in_bounded_batches(monkeypatch):
    monkeypatch.setattr("scheduled_actions.engine.recurrence.SLOTS_AT_ONCE", 10)
    for name in "abc":
        register(name=name, trigger=IntervalTrigger(60, catch_up=8))
    began = now() - timedelta(hours=1)
    Trigger.objects.update(anchor=began, next_at=began, wake_at=began)
    Trigger.timer("actions").fire()
    assert Execution.objects.count() == 16
    drain()
    assert len(marks("ran")) == 24


def test_a_caught_up_run_does_not_wait_for_runs_that_came_after_it(settings):
    settings.PACELINE = {"QUEUES": ["other"]}
    instance = after_an_outage(IntervalTrigger(60, catch_up=2), 1, concurrency="allow")
    instance.execute()
    instance.executions.earliest().cancel()
    drain()
    assert Job.objects.ready().count() == 2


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


def test_cancelling_the_run_that_others_were_skipped_for_ends_the_count():
    instance = register(queue="elsewhere")
    with override_settings(PACELINE={"QUEUES": ["default"]}):
        first, *_ = [instance.execute() for _ in range(4)]
        drain()
    assert ActionInstance.objects.get().skips == 3
    first.cancel()
    assert ActionInstance.objects.get().skips == 0
