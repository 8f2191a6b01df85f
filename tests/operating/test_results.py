"""What operators are told of what they have done."""

from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry

from pulling.models import QueuedPull, ScheduledPull
from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.models import ActionInstance, Execution, Trigger
from scheduled_actions.testing import advance, drain, now
from tests.operating.commands import run
from tests.operating.pages import as_shown, levels, url
from tests.operating.scene import SECRET, register
from tests.site.actions import Heard, Note
from tests.site.customers import Tenant
from tests.site.feeds import Recording

pytestmark = pytest.mark.django_db


def in_bulk(client, method, rows, **more):
    selection = {"action": method, "_selected_action": [row.pk for row in rows], **more}
    return client.post(url(type(rows[0])), selection, follow=True)


def test_a_run_that_is_skipped_is_a_warning_and_not_counted(transactional_db, admin_client):
    busy, idle, off = register("busy"), register("idle"), register("off")
    off.disable()
    [(level, text)] = levels(admin_client.post(url(busy, "execute"), follow=True))
    assert (level, text.endswith("is queued. It waits for a cluster: none is alive.")) == ("success", True)

    [(level, text)] = levels(admin_client.post(url(busy, "execute"), follow=True))
    assert (level, text.endswith("so the new one was skipped.")) == ("warning", True)

    assert [text[:41] for _, text in levels(in_bulk(admin_client, "execute", [busy, idle, off]))] == [
        "Queued a run of 1 action instance.",
        "Nothing was queued for 1 action instance:",
        "“Run now” does not apply to 1 action inst",
    ]
    assert ActionInstance.objects.execute() == 0


@pytest.mark.parametrize("requests", ["/match", None])
def test_pull_now_says_when_it_queued_nothing(admin_client, requests):
    schedule = Tenant.schedule("match", requests, every=3600, delay=3600)
    assert levels(admin_client.post(url(schedule, "pull_now"), follow=True))[0][0] == "success"

    [(level, text)] = levels(admin_client.post(url(schedule, "pull_now"), follow=True))

    assert (level, text) == (
        "warning",
        f"Nothing was queued for “{schedule}”: the work of the last tick is not done yet.",
    )
    outcome = run("pulls run match")
    assert (outcome.code, "Nothing was queued for match" in outcome.err) == (1, True)


def test_work_that_is_queued_behind_a_pause_is_said_to_wait(admin_client):
    schedule = Recording.schedule("match", "/match", every=3600, delay=3600)
    Recording.provider.disable()

    _, (level, text) = levels(admin_client.post(url(schedule, "pull_now"), follow=True))

    assert (level, text.startswith("It waits for Base. It is disabled")) == ("warning", True)
    QueuedPull.objects.cancel()
    assert text in run("pulls run match").err
    assert ScheduledPull.objects.pull_now() == 0


def test_a_question_counts_only_the_rows_that_it_applies_to(admin_client):
    instance = register(concurrency="allow")
    ended = [instance.execute(), instance.execute()]
    drain()
    queued = instance.execute()

    question = in_bulk(admin_client, "cancel", [*ended, queued])

    assert question.context["title"] == "Cancel: 1 execution"
    assert "It does not apply to the 2 other executions that you chose." in question.text
    assert ("_selected_action", str(ended[0].pk)) not in question.context["carried"]
    assert levels(in_bulk(admin_client, "cancel", ended)) == [
        ("warning", "“Cancel” does not apply to 2 executions now.")
    ]

    Execution.objects.bulk_create(
        Execution(status="completed", scheduled_for=now(), aged_from=now()) for _ in range(100)
    )
    question = in_bulk(admin_client, "cancel", [queued], select_across=1)
    assert question.context["title"] == "Cancel: the executions that it applies to"


def test_a_save_records_what_it_changed_and_returns_to_the_instance(admin_client):
    options = {"timeout": 30, "retry": Retry(times=2, delay=30), "listener": Heard, "owners": "a@example.com"}
    instance = register(parameters={"password": SECRET, "size": 1}, trigger=IntervalTrigger(60), **options)

    def save(**changes):
        shown = as_shown(admin_client, instance)
        shown["parameters"] = shown["parameters"].replace("\n", "\r\n")
        assert admin_client.post(url(instance), shown | changes).url == url(instance)
        return LogEntry.objects.latest("pk").get_change_message()

    assert save() == "No fields changed."
    assert save(priority=3, every="90") == "Changed priority and trigger."
    assert save(parameters='{"password": "another", "size": 1}') == "Changed parameters."
    new = {"name": "new", "action": Note.dotted_path, "concurrency": "reject"}
    assert admin_client.post(url(ActionInstance, "add"), new).url == url(ActionInstance.objects.get(name="new"))


def test_slots_that_have_passed_are_not_previewed_and_are_listed_as_overdue(admin_client):
    instance = register(trigger=IntervalTrigger(3600))
    began = now() - timedelta(hours=9, minutes=30)
    Trigger.objects.update(anchor=began, next_at=began, wake_at=began)

    preview = admin_client.get(url(ActionInstance, "preview", id=instance.pk, kind="interval", every=3600)).json()

    assert [" (in " in firing for firing in preview["firings"]] == [True] * 5
    assert ">overdue<" in admin_client.get(url(ActionInstance)).text


def test_an_instance_whose_trigger_is_used_up_is_finished(admin_client):
    instance = register("twice", trigger=IntervalTrigger(10, times=2))
    register("on request")
    assert run("actions list --state finished --json").json() == []

    advance(60)

    assert [(row["name"], row["state"]) for row in run("actions list --state finished --json").json()] == [
        ("twice", "finished")
    ]
    assert ">finished<" in admin_client.get(url(instance)).text


def test_one_throttle_is_one_time(admin_client):
    Recording.pull("/later")
    QueuedPull.objects.update(snoozes=1)

    assert "<dd>1 time</dd>" in admin_client.get(url(QueuedPull.objects.get())).text
