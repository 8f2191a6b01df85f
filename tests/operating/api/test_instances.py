from django.contrib.admin.models import LogEntry

from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.models import ActionInstance, Execution, Trigger
from scheduled_actions.operating import executions
from scheduled_actions.testing import drain
from tests.operating.api.calling import NEW, ROOT
from tests.operating.scene import SECRET, register
from tests.site.feeds import is_ready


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


def test_enabled_is_not_silently_ignored(api):
    assert "enabled" in api("POST", "", NEW | {"enabled": False}).json()
    assert not ActionInstance.objects.exists()


def test_a_change_under_an_old_etag_is_refused(admin_client):
    address = f"/api/scheduledActions/{register().pk}"
    read = {"If-Match": admin_client.get(address)["ETag"]}

    answers = [admin_client.patch(address, {"priority": each}, "application/json", headers=read) for each in (1, 2)]

    assert [answer.status_code for answer in answers] == [200, 412]
    assert admin_client.delete(address, headers=read).status_code == 412
    assert admin_client.get(address).json()["priority"] == 1


def test_an_answer_says_what_a_run_waits_for_and_the_history_what_a_change_changed(api):
    path = f"/{register(parameters={'password': SECRET}).pk}"

    assert api("POST", f"{path}/execute", {"delay": 7230}).json()["waits_for"].startswith("its time, in ")
    api("PUT", path, api("GET", path).json() | {"priority": 5})
    assert LogEntry.objects.latest("pk").change_message == "Changed priority, through the API."


def test_a_history_that_fills_the_table_is_filtered_like_a_short_one(api, monkeypatch):
    monkeypatch.setattr(executions, "SAMPLE", 2)
    own, other = (api("POST", "", NEW | {"name": name}).json()["id"] for name in ("own", "other"))
    ids = [api("POST", f"/{pk}/execute", {"delay": 60}).json()["id"] for pk in (own, other, own, own)]
    Execution.objects.filter(pk__in=ids[:3]).update(status="lost")
    assert [row["id"] for row in api("GET", f"/{own}/executions?status=lost").json()["results"]] == [ids[2], ids[0]]
