"""Running pulls, executions and units again."""

from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module

import pytest
from django.contrib.admin.models import LogEntry

import workflows
from pulling.models import Pull, QueuedPull
from pulling.testing import respond
from scheduled_actions import CronTrigger, InstanceDisabled, task
from scheduled_actions.models import Execution, Job
from scheduled_actions.tasks import backend
from scheduled_actions.testing import advance, drain, now
from tests.operating.api.calling import send
from tests.operating.commands import run
from tests.operating.pages import notices, url
from tests.operating.scene import SECRET, register
from tests.site.feeds import Recording
from tests.site.marks import mark, marks
from tests.site.workflows import Caller, Listener, note, notes
from tests.workflows.helpers import fresh, started, timeline
from workflows.models import WorkUnit

pytestmark = [pytest.mark.django_db, pytest.mark.database]


def answer(status):
    with respond({"/pay": status}):
        drain(raise_errors=False)


def failed_post():
    Recording.pull("/pay", method="POST")
    answer(404)
    return Pull.objects.latest()


def test_a_pull_is_retried_once_by_any_route(admin_client):
    pull = failed_post()
    stale = Pull.objects.get()

    assert pull.retry().id == QueuedPull.objects.get().pk
    answer(200)

    assert (pull.retry(), stale.retry(), Pull.objects.retry()) == (None, None, 0)
    assert run("pulls retry --feed Recording --json").json() == {"matched": 0, "changed": 0}
    assert run(f"pulls retry {pull.pk}").code == 1
    admin_client.post(url(pull, "retry"), {"sure": "yes"})
    assert not QueuedPull.objects.exists()


def test_a_retried_pull_leads_to_its_retry_and_can_be_hidden(admin_client):
    pull, other = failed_post(), failed_post()
    pull.retry()
    link = url(pull, "retried")

    for page in (admin_client.get(url(pull)), admin_client.get(url(Pull))):
        assert link in page.text
        assert url(pull, "retry") not in page.text
    assert admin_client.get(url(Pull, retried="no")).context["cl"].result_list == [other]
    assert admin_client.get(link).url == url(QueuedPull.objects.get())
    answer(200)
    assert admin_client.get(link).url == url(Pull.objects.get(status="succeeded"))
    Pull.objects.filter(status="succeeded").delete()
    assert "no longer in the history" in notices(admin_client.get(link, follow=True))[0]


@pytest.mark.parametrize("concurrency", ["reject", "allow", "replace"])
def test_a_failed_execution_runs_again_once_with_its_parameters_and_slot(admin_client, concurrency):
    register(parameters={"fail": 1}, trigger=CronTrigger("0 3 * * *", "Asia/Tokyo", times=1), concurrency=concurrency)
    advance(86_400, raise_errors=False)
    failed = Execution.objects.get()
    register(trigger=CronTrigger("0 3 1 1 *", "Asia/Tokyo"), concurrency=concurrency).execute()

    new = send(admin_client, "POST", f"/executions/{failed.pk}/retry").json()["id"]
    assert Job.objects.get(ref=f"execution:{new}").due_at > now() - timedelta(minutes=10)
    drain(raise_errors=False)

    first, _, again = marks("ran")
    assert (again.execution, again.slot, again.fail) == (new, first.slot, 1)
    assert (failed.retry(), failed.retried_as) == (None, new)
    assert f"as #{new}" in send(admin_client, "POST", f"/executions/{failed.pk}/retry").text
    assert run(f"actions retry {failed.pk}").code == 1
    assert url(Execution(pk=new)) in admin_client.get(url(failed)).text


def test_no_retry_is_made_of_what_completed_is_a_units_call_or_has_a_disabled_instance(admin_client):
    instance = register(concurrency="allow")
    instance.execute()
    failed = instance.execute({"fail": 1})
    started(Caller(failures=1))
    instance.disable()

    with pytest.raises(InstanceDisabled):
        failed.retry()
    assert "report is disabled" in run(f"actions retry {failed.pk}").err
    register("other").execute({"fail": 1})
    drain(raise_errors=False)
    selection = {"action": "retry", "sure": "yes", "_selected_action": [each.pk for each in Execution.objects.all()]}
    said = notices(admin_client.post(url(Execution), selection, follow=True))
    assert said[:2] == ["Queued again 1 execution.", "report is disabled; enable it to run it."]
    instance.enable()
    assert Execution.objects.retry() == 1


def fail_at_first(*given):
    mark("called", given=repr(given))
    assert len(marks("called")) > 1


@task
def export(zebra, /, b, *more, a=None, **rest):
    fail_at_first(zebra, b, more, a, rest)


@import_module(backend.PACKAGE).task
def djangos(first, second):
    fail_at_first(first, second)


@pytest.mark.parametrize(
    "enqueue",
    [
        lambda: export.using(queue="mail", key=7, priority=2).enqueue(now(), 2, 3, 4, a=5, zebra=6),
        lambda: export.enqueue(1, a=3, b=2),
        lambda: djangos.enqueue(1, second=2),
    ],
)
def test_a_failed_task_runs_again_as_it_was_called(enqueue):
    enqueue()
    drain(raise_errors=False)
    failed = Execution.objects.get()

    assert run(f"actions retry {failed.pk}").code == 0
    drain()

    new = Execution.objects.latest()
    assert (new.status, new.task, new.scheduled_for) == ("completed", failed.task, failed.scheduled_for)
    assert marks("called")[0].given == marks("called")[1].given


@dataclass
class Payer(Listener):
    def heard(self, event):
        note("paid", [event.data["amount"], event.data.get("password")])
        return self.start()


def failed_unit(**fields):
    unit = started(Payer(**fields), id="payments")
    workflows.trigger("ping", {"password": SECRET})
    drain(raise_errors=False)
    assert fresh(unit).status == "failed"
    return unit


def test_a_unit_is_retried_with_corrected_data_whose_secret_is_kept_and_never_shown(admin_client):
    unit = failed_unit()
    question = admin_client.post(url(unit, "retry"))
    assert "***" in question.context["form"]["data"].value()
    moved = admin_client.post(url(unit, "retry"), {"sure": "yes", "data": '{"amount": "***"}'})
    assert list(moved.context["form"].errors) == ["data"]

    admin_client.post(url(unit, "retry"), {"sure": "yes", "data": '{"amount": 5, "password": "***"}'})
    drain()

    assert notes("paid") == [[5, SECRET]]
    assert SECRET not in question.text + LogEntry.objects.get().change_message


def test_correcting_an_event_takes_the_permission_to_send_one(staff):
    unit, retrier = failed_unit(), staff("view", "retry_workunit")
    assert list(retrier.post(url(unit, "retry")).context["form"].fields) == ["without_event"]

    retrier.post(url(unit, "retry"), {"sure": "yes", "data": '{"amount": 5}'})

    assert fresh(unit).received["data"] == {"password": SECRET}
    assert fresh(unit).status == "running"


def test_the_command_corrects_an_event():
    failed_unit()
    assert run("""workflows retry payments --data '{"amount": 5}'""").code == 0
    drain()
    assert notes("paid") == [[5, None]]


@pytest.mark.parametrize("patience", [None, 600])
def test_without_its_event_a_unit_waits_for_all_that_it_did_before(admin_client, patience):
    unit = failed_unit(patience=patience)

    admin_client.post(url(unit, "retry"), {"sure": "yes", "without_event": "on", "data": "{"})
    drain()

    assert [wait.then for wait in fresh(unit).waits] == ["heard", "late"][: 2 if patience else 1]
    workflows.trigger("ping", {"amount": 5})
    drain()
    assert notes("paid") == [[5, None]]


def test_a_unit_that_failed_on_no_event_has_none_to_correct_or_drop(admin_client):
    unit = started(Caller(failures=1))

    assert not admin_client.post(url(unit, "retry")).context["form"].fields
    assert (unit.retry(data=1), unit.retry(without_event=True)) == (False, False)
    assert "failed on an event" in run(f"workflows retry {unit.pk} --data 1").err
    assert run(f"workflows retry {unit.pk} --without-event").code == 1
    assert fresh(unit).status == "failed"


def test_a_cancelled_standing_unit_is_restarted_under_its_id():
    unit = failed_unit()
    assert not unit.restart()
    unit.cancel()

    assert [run("workflows restart payments").code for _ in range(2)] == [0, 1]
    workflows.trigger("ping", {"amount": 5})
    drain()

    assert notes("paid") == [[5, None]]
    assert (WorkUnit.objects.get().status, fresh(unit).ended_at) == ("paused", None)
    assert [outcome for _, outcome, _ in timeline(unit)][2:5] == ["cancelled", "restarted", "paused"]
