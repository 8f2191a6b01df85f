import json

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from drf_spectacular.validation import validate_schema

from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.models import ActionInstance, Trigger
from scheduled_actions.testing import drain
from tests.operating.scene import SECRET, register
from tests.site.actions import Note
from tests.site.feeds import is_ready

ROOT = "/api/scheduledActions"
NEW = {"name": "new", "action": Note.dotted_path}


def send(client, method, path="", body=None):
    return client.generic(method, f"{ROOT}{path}", "" if body is None else json.dumps(body), "application/json")


@pytest.fixture
def api(admin_client):
    return lambda *args: send(admin_client, *args)


def test_an_instance_goes_from_creation_through_a_run_to_deletion(api):
    trigger = {"kind": "CRON", "expression": "0 3 1 1 *", "timezone": "Europe/Berlin"}
    created = api("POST", "", NEW | {"group": "sales", "trigger": trigger, "retry": {"times": 1}, "timeout": "PT1M"})
    assert (created.status_code, created.json()["timeout"]) == (201, 60)
    assert "-01-01T03:00:00+01:00" in created.json()["next_at"]
    path = f"/{created.json()['id']}"
    assert [len(api("GET", f"?group={group}").json()["results"]) for group in ("sales", "other")] == [1, 0]

    run = api("POST", f"{path}/execute", {"parameters": {"size": 2}}).json()
    drain()
    assert api("GET", f"/executions/{run['id']}").json()["result"] == {"size": 2}
    assert api("POST", f"/executions/{run['id']}/cancel").status_code == 409
    later = api("POST", f"{path}/execute", {"delay": 60}).json()
    assert api("POST", f"/executions/{later['id']}/cancel").json()["status"] == "cancelled"
    assert [row["id"] for row in api("GET", f"{path}/executions?status=completed").json()["results"]] == [run["id"]]

    assert api("POST", f"{path}/disable").json()["enabled"] is False
    assert api("POST", f"{path}/execute").status_code == 409
    assert api("POST", f"{path}/enable").json()["enabled"] is True
    assert api("PATCH", path, {"priority": 5}).json()["trigger"]["kind"] == "cron"
    assert api("PUT", path, NEW).json()["trigger"] is None
    assert [api(method, path).status_code for method in ("DELETE", "GET")] == [204, 404]
    assert LogEntry.objects.count() == 9


def test_each_route_is_closed_to_strangers_and_needs_its_own_permission(db, client, staff):
    instance = register()
    execution = instance.execute(delay=60)
    everything = set(Permission.objects.values_list("codename", flat=True))
    routes = [
        ("GET", "", None, "view_actioninstance"),
        ("GET", f"/{instance.pk}", None, "view_actioninstance"),
        ("GET", f"/{instance.pk}/executions", None, "view_execution"),
        ("GET", f"/executions/{execution.pk}", None, "view_execution"),
        ("POST", f"/executions/{execution.pk}/cancel", None, "cancel_execution"),
        ("POST", "", NEW, "add_actioninstance"),
        ("PUT", f"/{instance.pk}", NEW | {"name": "renamed"}, "change_actioninstance"),
        ("PATCH", f"/{instance.pk}", {}, "change_actioninstance"),
        ("POST", f"/{instance.pk}/execute", None, "execute_actioninstance"),
        ("POST", f"/{instance.pk}/disable", None, "toggle_actioninstance"),
        ("POST", f"/{instance.pk}/enable", None, "toggle_actioninstance"),
        ("DELETE", f"/{instance.pk}", None, "delete_actioninstance"),
    ]

    for *request, needed in routes:
        assert send(client, *request).status_code == 403, request
        assert send(staff(*everything - {needed}), *request).status_code == 403, request
        assert send(staff("view", needed, is_staff=False), *request).status_code < 300, request
    for path in ("schema", "validateCronExpression", "validateISO8601Interval"):
        assert client.get(f"/api/{path}").status_code == 403


def test_a_session_needs_its_csrf_token(staff):
    assert send(staff("view", "add_actioninstance", enforce_csrf_checks=True), "POST", "", NEW).status_code == 403


def test_a_bad_value_gets_a_400_that_names_its_field(api):
    instance = register("taken")
    bad = {
        "name": ["taken", "", "a\0", "\ud800", None],
        "action": ["os.system", "function:os.system", 7],
        "listeners": [["os.system"], "x"],
        "parameters": [[1], {"a": "\0"}, {"\ud800": 1}],
        "trigger": [{}, {"kind": "cron", "expression": "0 0 30 2 *"}, {"kind": "interval", "every": [1]}, "x"],
        "retry": [{"when": "os.system"}, {"declared_when": True}, {"times": -1}, {"delay": {}}],
        "timeout": [0, True, 10**400],
        "priority": [2**63],
        "owners": [["nobody"]],
        "concurrency": ["sometimes"],
        "tirgger": [1],
    }

    for field, values in bad.items():
        for value in values:
            response = api("POST", "", NEW | {field: value})
            assert (response.status_code, list(response.json())) == (400, [field]), value
    assert list(api("POST", f"/{instance.pk}/execute", {"delay": -1}).json()) == ["delay"]
    assert ActionInstance.objects.count() == 1


def test_an_instance_can_be_sent_back_as_it_came_and_shows_no_secret(api):
    instance = register(parameters={"password": SECRET}, trigger=IntervalTrigger(600), retry=Retry(when=is_ready))
    before = list(ActionInstance.objects.values()), list(Trigger.objects.values())
    shown = api("GET", f"/{instance.pk}")

    assert api("PUT", f"/{instance.pk}", shown.json()).status_code == 200

    assert (list(ActionInstance.objects.values()), list(Trigger.objects.values())) == before
    assert SECRET not in shown.text + api("POST", f"/{instance.pk}/execute").text


def test_pages_lead_through_every_row_once(admin_client):
    made = [register(str(number)).pk for number in range(5)]
    seen, page = [], f"{ROOT}?limit=2"

    while page:
        answer = admin_client.get(page).json()
        seen, page = seen + [row["id"] for row in answer["results"]], answer["next"]

    assert seen == made[::-1]
    assert admin_client.get(f"{ROOT}?cursor=cD14").status_code == 404


@pytest.mark.parametrize(
    ("route", "parameter", "good", "words", "bad"),
    [
        ("validateCronExpression", "cronExpression", "0 0 9 ? * MON", "Monday", "61 * * * *"),
        ("validateISO8601Interval", "iso8601Interval", "2040-01-01T00:00:00Z/PT1H", "Every 1 hour", "P1M"),
    ],
)
def test_a_trigger_is_described_or_refused(admin_client, route, parameter, good, words, bad):
    answer = admin_client.get(f"/api/{route}", {parameter: good}).json()
    assert words in answer["description"]
    assert len(answer["upcoming"]) == 5

    for query in ({parameter: bad}, {}):
        refusal = admin_client.get(f"/api/{route}", query)
        assert (refusal.status_code, list(refusal.json())) == (400, [parameter])


def test_the_schema_is_valid_and_lists_the_fields_that_are_served(admin_client, api):
    schema = admin_client.get("/api/schema").json()
    instance = api("POST", "", NEW).json()
    execution = api("POST", f"/{instance['id']}/execute").json()

    validate_schema(schema)
    assert len(schema["paths"]) == 10
    assert schema["components"]["schemas"]["ScheduledAction"]["properties"].keys() == instance.keys()
    assert schema["components"]["schemas"]["Execution"]["properties"].keys() == execution.keys()


def test_enabled_is_not_silently_ignored(api):
    assert "enabled" in api("POST", "", NEW | {"enabled": False}).json()
    assert not ActionInstance.objects.exists()
