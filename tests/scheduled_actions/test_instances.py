import pytest
from django.db import transaction

from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution, Trigger
from scheduled_actions.testing import advance, drain
from tests.site.actions import quiet, register
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def test_registering_again_updates_the_one_row_and_names_differ_by_case():
    first = register(parameters={"size": 1}, trigger=IntervalTrigger(60))
    second = register(parameters={"size": 2})
    register(name="NOTE")

    assert (second.pk, second.group) == (first.pk, "default")
    assert ActionInstance.objects.get(name="note").parameters == {"size": 2}
    assert ActionInstance.objects.count() == 2
    assert not Trigger.objects.exists()


@pytest.mark.usefixtures("still_clock")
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
