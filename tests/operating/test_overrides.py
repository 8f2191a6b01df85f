"""What an operator sets lasts, or is refused."""

from datetime import timedelta

import pytest

from pulling.models import ScheduledPull
from scheduled_actions import CronTrigger, IntervalTrigger, action, declarations
from scheduled_actions.models import ActionInstance, Cluster, Execution
from scheduled_actions.signals import cluster_started
from scheduled_actions.testing import advance, now, start_cluster
from tests.operating.api.calling import send
from tests.operating.commands import run
from tests.operating.pages import as_shown, url
from tests.operating.scene import beating_cluster, register
from tests.site.feeds import Recording

pytestmark = [pytest.mark.django_db, pytest.mark.database, pytest.mark.usefixtures("own_declarations")]


def nightly(context):
    pass


def deploy(**options):
    declarations.declared.clear()
    action(**{"trigger": IntervalTrigger(600)} | options)(nightly)
    start_cluster()
    return ActionInstance.objects.get()


def test_an_edit_of_a_declared_instance_lasts_until_it_is_reset_and_the_rest_follows_the_code(admin_client):
    instance = deploy(timeout=5)
    admin_client.post(url(instance), as_shown(admin_client, instance) | {"every": "60"})
    send(admin_client, "PATCH", f"/{instance.pk}", {"priority": 3})

    instance = deploy(timeout=9, trigger=IntervalTrigger(900))
    assert (instance.trigger.definition.every, instance.priority, instance.timeout) == (60, 3, 9)
    assert "priority, trigger" in admin_client.get(url(instance)).text

    assert run("actions reset nightly").code == 0
    instance = ActionInstance.objects.get()
    assert (instance.trigger.definition.every, instance.priority, instance.overridden) == (900, 0, [])


def test_a_removed_trigger_stays_removed_and_the_codes_own_value_is_no_override(admin_client):
    path = f"/{deploy().pk}"
    send(admin_client, "PATCH", path, {"trigger": None, "priority": 3})
    assert send(admin_client, "PATCH", path, {"priority": 0}).json()["overridden"] == ["trigger"]

    assert not hasattr(deploy(), "trigger")
    assert send(admin_client, "POST", f"{path}/reset").json()["trigger"]["every"] == 600


def test_registering_again_keeps_an_operators_edit(admin_client):
    send(admin_client, "PATCH", f"/{register().pk}", {"priority": 3})
    again = register(priority=1, timeout=5)
    assert (again.priority, again.timeout) == (3, 5)
    assert again.reset()
    assert again.priority == 1


def test_a_declared_instance_cannot_be_renamed(admin_client):
    instance = deploy()

    admin_client.post(url(instance), as_shown(admin_client, instance) | {"name": "twin", "group": "other"})
    answer = send(admin_client, "PATCH", f"/{instance.pk}", {"name": "twin"})

    assert "set up by the code" in answer.json()["name"][0]
    assert str(deploy()) == "nightly"


def test_a_declared_instance_can_be_deleted_only_once_it_is_retired(admin_client):
    instance = deploy()
    selection = {"action": "delete_selected", "_selected_action": instance.pk, "post": "yes"}

    assert url(instance, "delete") not in admin_client.get(url(instance)).text
    for text in (
        admin_client.post(url(instance, "delete"), {"post": "yes"}).text,
        admin_client.post(url(ActionInstance), selection).text,
        send(admin_client, "DELETE", f"/{instance.pk}").text,
        run("actions delete nightly").err,
    ):
        assert "would bring it back" in text
    assert ActionInstance.objects.update(retired=True) == 1
    admin_client.post(url(ActionInstance), selection)
    assert not ActionInstance.objects.exists()


@pytest.fixture
def set_up_at_start():
    def set_up(**_):
        register()
        Recording.schedule("table", "/table", every=600, delay=600, replace=False)

    set_up()
    cluster_started.connect(set_up)
    start_cluster()
    cluster_started.disconnect(set_up)


def start_without_that_code():
    advance(1)
    Cluster.objects.filter(pk=beating_cluster().pk).update(started_at=now())


@pytest.mark.usefixtures("set_up_at_start")
def test_an_instance_that_a_start_registers_is_neither_renamed_nor_deleted_while_starts_do(admin_client):
    instance = ActionInstance.objects.get()

    admin_client.post(url(instance), as_shown(admin_client, instance) | {"name": "twin"})
    assert send(admin_client, "PATCH", f"/{instance.pk}", {"name": "twin"}).status_code == 400
    assert url(instance, "delete") not in admin_client.get(url(instance)).text
    assert "would bring it back" in run("actions delete report").err

    start_without_that_code()
    assert run("actions delete report").code == 0


@pytest.mark.usefixtures("set_up_at_start")
def test_a_schedule_that_a_start_sets_up_is_not_cancelled_by_an_operator_while_starts_do(admin_client):
    schedule, other = ScheduledPull.objects.get(), Recording.schedule("tab", "/other", every=600, delay=600)

    page = admin_client.get(url(ScheduledPull)).text
    assert (url(schedule, "cancel") in page, url(other, "cancel") in page) == (False, True)
    assert "would bring it back" in admin_client.post(url(schedule, "cancel"), {"sure": "yes"}, follow=True).text
    assert "would bring it back" in run("pulls cancel table").err
    assert run("pulls cancel --prefix tab --json").json() == {"matched": 2, "changed": 1}

    start_without_that_code()
    assert run("pulls cancel table").code == 0


def test_deleting_says_what_goes_and_needs_the_right_to_cancel_live_runs(staff):
    instance, deleter = register(), staff("view", "delete_actioninstance")
    instance.execute()
    selection = {"action": "delete_selected", "_selected_action": instance.pk}

    assert "no permission" in deleter.post(url(instance, "delete"), {"post": "yes"}).text
    assert "no permission" in deleter.post(url(ActionInstance), selection | {"post": "yes"}).text
    assert "cancel_execution" in send(deleter, "DELETE", f"/{instance.pk}").json()["detail"]
    assert Execution.objects.get().status == "queued"

    canceller = staff("view", "delete_actioninstance", "cancel_execution")
    for page in (canceller.get(url(instance, "delete")), canceller.post(url(ActionInstance), selection)):
        assert "erases its executions" in page.text
        assert "1 queued or running execution, to be cancelled" in page.text
    assert run("actions delete report").out == "Deleted report and its history. Cancelled 1 run.\n"


def test_an_operators_pace_and_priority_last_until_they_are_reset(admin_client):
    schedule = Recording.schedule("table", "/table", every=600)
    admin_client.post(url(schedule, "reschedule"), {"sure": "yes", "every": "60"})
    assert Recording.schedule("table", "/table", every=600, priority=5).priority == 5
    run("pulls reschedule table --priority 1")
    due = ScheduledPull.objects.get().next_at

    again = Recording.schedule("table", "/table", every=900, priority=7)
    assert (again.every, again.priority, again.next_at) == (60, 1, due)
    moved = Recording.schedule("table", "/moved", every=900, priority=7, times=4)
    assert (moved.every, moved.definition.times, moved.requests[0].url) == (60, 4, Recording.absolute("/moved"))
    ScheduledPull.objects.reschedule(every=1200)
    assert ScheduledPull.objects.get().every == 60

    run("pulls reset table")
    reset = ScheduledPull.objects.get()
    assert (reset.every, reset.priority, reset.definition.times, reset.overridden) == (1200, 7, 4, [])
    assert ScheduledPull.objects.reset() == 0


def test_a_pace_that_code_has_set_is_replaced_by_scheduling_again():
    Recording.schedule("table", "/table", every=600)
    ScheduledPull.objects.reschedule(every=60)
    assert Recording.schedule("table", "/table", every=600).every == 600


@pytest.mark.parametrize("first", [{}, {"every": 5}, {"trigger": CronTrigger("*/2 * * * *")}])
@pytest.mark.parametrize("then", [{"every": 10}, {"trigger": CronTrigger("* * * * *")}])
def test_a_new_pace_does_not_cut_a_delay_short(first, then):
    start = now() + timedelta(seconds=1800)
    Recording.schedule("match", "/match", delay=1800, **first)

    ScheduledPull.objects.reschedule(**then)

    assert start <= ScheduledPull.objects.get().next_at <= start + timedelta(seconds=180)
