import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduled_actions import Action, CronTrigger, IntervalTrigger, OnceTrigger, Retry
from scheduled_actions.engine.db import bulk
from scheduled_actions.models import ActionInstance, Execution, Trigger
from scheduled_actions.testing import drain, now
from tests.operating.pages import as_shown, url
from tests.operating.scene import SECRET, register
from tests.site.actions import Heard, Note
from tests.site.feeds import is_ready

HEARD = "tests.site.actions.Heard"
NEW = {"name": "report", "action": Note.dotted_path, "concurrency": "reject"}


class Latecomer(Action):
    """Defined after start-up, so the workers do not have it."""

    def execute(self, context):
        pass


def test_an_instance_is_created_from_what_people_type(admin_client):
    typed = {
        "name": " report ",
        "parameters": '\ufeff{"size": 10}',
        "kind": "cron",
        "expression": " 30  2 * * mon ",
        "every": "left over from another kind",
        "timezone": "europe/berlin",
        "start_at": "2040-01-01 09:00",
        "timeout": "pt10m",
        "retry_times": 2,
        "owners": "a@example.com; b@example.com",
    }

    assert admin_client.post(url(ActionInstance, "add"), NEW | typed).status_code == 302

    instance = ActionInstance.objects.get(name="report", group="default")
    assert (instance.parameters, instance.timeout, instance.retry["times"]) == ({"size": 10}, 600, 2)
    assert instance.owners == ["a@example.com", "b@example.com"]
    assert instance.trigger.definition == CronTrigger("30 2 * * mon", "Europe/Berlin", start_at="2040-01-01T08:00Z")


def test_a_bad_value_gets_a_message_on_its_field(admin_client):
    register("taken")
    bad = [
        ("name", {"name": "taken"}),
        ("name", {"name": "n" * 201}),
        ("action", {"action": "os.system"}),
        ("action", {"action": Latecomer.dotted_path}),
        ("listeners", {"listeners": ["os.system"]}),
        *(
            ("parameters", {"parameters": text})
            for text in ("{", "[1]", '{"a": NaN}', '{"a": "\\u0000"}', "[" * 99_999)
        ),
        *(("expression", {"kind": "cron", "expression": text}) for text in ("", "61 * * * *", "0 0 30 2 *")),
        ("every", {"kind": "interval", "every": "0"}),
        ("at", {"kind": "once", "at": "0001-01-01 00:00"}),
        ("timezone", {"kind": "interval", "every": "5", "timezone": "Mars/Olympus"}),
        ("times", {"kind": "interval", "every": "5", "times": 0}),
        ("timeout", {"timeout": "soon"}),
        ("priority", {"priority": 2**63}),
        ("retry_delay", {"retry_times": 1, "retry_delay": "-1"}),
        ("retry_times", {"retry_times": -1}),
        ("owners", {"owners": "nobody"}),
    ]

    for field, values in bad:
        form = admin_client.post(url(ActionInstance, "add"), NEW | values).context["adminform"].form
        assert list(form.errors) == [field], values
    assert ActionInstance.objects.count() == 1


def test_saving_the_form_as_shown_keeps_the_phase_the_secrets_and_the_retry_rule(admin_client):
    instance = register(
        parameters={"password": SECRET, "urls": [f"https://x.test/?token={SECRET}"]},
        trigger=IntervalTrigger(0.75, "Europe/Berlin", start_at=now() + timedelta(hours=1), grace=5),
        retry=Retry(times=2, when=is_ready),
        listener=Heard,
        timeout=1.5,
    )
    before = list(ActionInstance.objects.values()), list(Trigger.objects.values())

    assert admin_client.post(url(instance), as_shown(admin_client, instance)).status_code == 302

    assert (list(ActionInstance.objects.values()), list(Trigger.objects.values())) == before


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ({"url": "https://x.test/?token=***", "size": 2}, {"url": f"https://x.test/?token={SECRET}", "size": 2}),
        ({"url": "https://x.test/?token=new"}, {"url": "https://x.test/?token=new"}),
        ({"url": "https://y.test/?token=***"}, None),
    ],
)
def test_a_secret_is_kept_or_replaced_but_never_saved_as_its_mask(admin_client, typed, stored):
    instance = register(parameters={"url": f"https://x.test/?token={SECRET}"})

    response = admin_client.post(url(instance), NEW | {"parameters": json.dumps(typed)})

    assert response.status_code == (302 if stored else 200)
    assert ActionInstance.objects.get().parameters == (stored or instance.parameters)


def test_the_preview_gives_words_and_five_firings_on_the_present_phase(admin_client):
    instance = register(trigger=IntervalTrigger(3600, start_at="2040-01-01T00:20:00Z"))

    def preview(**query):
        return admin_client.get(url(ActionInstance, "preview", **query)).json()

    daily = preview(kind="cron", expression="30 2 * * *", timezone="Asia/Tokyo")
    assert "Asia/Tokyo" in daily["words"]
    assert [firing[15:27] for firing in daily["firings"]] == ["02:30:00 JST"] * 5
    assert (
        "2040-01-01 00:20"
        in preview(id=instance.pk, kind="interval", every=3600, start_at="2040-01-01 00:20")["firings"][0]
    )
    assert len(preview(kind="interval", every=5, times=2)["firings"]) == 2
    assert "never fire" in preview(kind="cron", expression="0 0 30 2 *")["error"]


def test_deleting_an_instance_does_not_read_its_history(admin_client):
    instance = register()
    row = {"instance_id": instance.pk, "action": Note.dotted_path, "status": "completed"}
    bulk.insert(Execution, [row] * 30, scheduled_for=now(), aged_from=now())

    with CaptureQueriesContext(connection) as captured:
        assert admin_client.get(url(instance, "delete")).status_code == 200
    assert not [query for query in captured if Execution._meta.db_table in query["sql"]]
    assert admin_client.post(url(instance, "delete"), {"post": "yes"}).status_code == 302
    drain()
    assert not ActionInstance.objects.exists()
    assert not Execution.objects.exists()


def test_retry_options_without_a_count_are_not_dropped_silently(admin_client):
    response = admin_client.post(url(ActionInstance) + "add/", NEW | {"retry_delay": "30"})
    assert "retry_times" in response.context["adminform"].form.errors


def test_a_time_that_has_passed_or_has_no_kind_is_refused(admin_client):
    for typed, field in [({"kind": "once", "at": "2020-01-31 09:00"}, "at"), ({"expression": "0 2 * * *"}, "kind")]:
        assert field in admin_client.post(url(ActionInstance) + "add/", NEW | typed).context["adminform"].form.errors


@pytest.mark.database
def test_a_save_over_someone_elses_is_refused_with_what_changed_and_a_second_keeps_both(admin_client):
    instance = register(trigger=CronTrigger("0 3 * * *"), parameters={"password": SECRET, "size": 1})
    mine, theirs = as_shown(admin_client, instance), as_shown(admin_client, instance)
    mine["parameters"] = mine["parameters"].replace("\n", "\r\n")
    edits = {"expression": "0 4 * * *", "priority": 3, "listeners": [HEARD], "parameters": '{"size": 2}'}
    admin_client.post(url(instance), theirs | edits)

    refusal = admin_client.post(url(instance), mine | {"timeout": "60", "priority": 7})

    assert "Expression was “0 3 * * *”, and is now “0 4 * * *”.</li>" in refusal.text
    assert "Priority was “0”, and is now “3”. Saving again replaces that with yours." in refusal.text
    assert SECRET not in refusal.text
    assert ActionInstance.objects.get().timeout is None

    form = refusal.context["adminform"].form
    admin_client.post(url(instance), {field.name: field.value() for field in form if field.value() is not None})
    saved = ActionInstance.objects.get()
    assert (saved.trigger.definition, saved.listeners) == (CronTrigger("0 4 * * *"), [HEARD])
    assert (saved.timeout, saved.priority, saved.parameters) == (60, 7, {"size": 2})


def test_a_time_keeps_its_hour_when_its_date_moves_into_summer(admin_client):
    instance = register(trigger=OnceTrigger("2040-01-15T08:00Z", "Europe/Berlin", end_at="2040-01-16T08:00Z"))
    shown = as_shown(admin_client, instance)

    admin_client.post(url(instance), shown | {name: shown[name].replace("-01-", "-07-") for name in ("at", "end_at")})

    summer = OnceTrigger("2040-07-15T09:00+02:00", "Europe/Berlin", end_at="2040-07-16T09:00+02:00")
    assert Trigger.objects.get().definition == summer


def test_a_time_that_the_clock_shows_twice_stays_the_one_that_it_was(admin_client):
    instance = register(trigger=(second := OnceTrigger("2040-10-28T02:30+01:00", "Europe/Berlin")))
    assert admin_client.post(url(instance), as_shown(admin_client, instance)).status_code == 302
    assert Trigger.objects.get().definition == second
