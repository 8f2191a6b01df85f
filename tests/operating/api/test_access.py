import pytest
from django.contrib.auth.models import Permission

from scheduled_actions.testing import drain
from tests.operating.api.calling import NEW, send
from tests.operating.scene import register


def test_each_route_is_closed_to_strangers_and_needs_its_own_permission(db, client, staff):
    instance = register()
    failed = instance.execute({"fail": 1})
    drain(raise_errors=False)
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
        ("POST", f"/{instance.pk}/reset", None, "change_actioninstance"),
        ("POST", f"/executions/{failed.pk}/retry", None, "retry_execution"),
        ("DELETE", f"/{register('idle').pk}", None, "delete_actioninstance"),
    ]

    for *request, needed in routes:
        assert send(client, *request).status_code == 403, request
        assert send(staff(*everything - {needed}), *request).status_code == 403, request
        assert send(staff("view", needed, is_staff=False), *request).status_code < 300, request
    for path in ("schema", "validateCronExpression", "validateISO8601Interval"):
        assert client.get(f"/api/{path}").status_code == 403


def test_a_session_needs_its_csrf_token(staff):
    assert send(staff("view", "add_actioninstance", enforce_csrf_checks=True), "POST", "", NEW).status_code == 403


def test_a_403_names_each_permission_that_the_caller_lacks(staff):
    def refusal(*codenames):
        return send(staff(*codenames), "POST", "/1/execute").json()["detail"]

    assert refusal("view") == "You lack the permission scheduled_actions.execute_actioninstance."
    assert "permissions scheduled_actions.view_actioninstance and scheduled_actions.execute_" in refusal()


@pytest.mark.parametrize(
    ("method", "path", "words"),
    [
        *((method, "/0", "action instance #0.") for method in ("GET", "PUT", "PATCH", "DELETE")),
        *(("POST", f"/0/{verb}", "action instance #0.") for verb in ("execute", "enable", "disable")),
        ("GET", "/0/executions", "action instance #0."),
        ("GET", f"/{10**30}", f"action instance #{10**30}."),
        ("GET", "/executions/0", "execution #0."),
        ("POST", "/executions/0/cancel", "execution #0."),
        ("GET", "?cursor=cD14", "such page."),
        *((method, path, "such route.") for method in ("GET", "POST") for path in ("/", "/report", "/1/execute/")),
    ],
)
def test_a_404_says_in_json_what_is_not_there(api, method, path, words):
    response = api(method, path)

    assert response.status_code == 404
    assert response.json()["detail"].startswith(f"There is no {words}")


@pytest.mark.parametrize("path", ["schema", "scheduledActions"])
def test_a_request_for_another_format_is_answered_in_json(admin_client, client, path):
    assert admin_client.get(f"/api/{path}?format=xml").json() == admin_client.get(f"/api/{path}").json()
    assert client.get(f"/api/{path}?format=xml").status_code == 403
