import pytest
from django.core.management import CommandError, call_command

import workflows
from scheduled_actions.models import ActionInstance
from scheduled_actions.operating.editing import unmask
from tests.operating.pages import url
from tests.operating.scene import register
from tests.operating.test_admin_form import NEW
from workflows import Work
from workflows.models import WorkUnit

A, B = {"host": "a", "password": "first-secret"}, {"host": "b", "password": "second-secret"}
STORED = ActionInstance(parameters={"hosts": [A, B], "headers": [["Authorization", "third-secret"]], "token": "fourth"})


class Idle(Work):
    def start(self): ...


def test_a_secret_follows_its_item_through_a_reordered_list():
    hosts = [{"host": host, "password": "***"} for host in "ba"]
    assert unmask({"hosts": hosts, "token": "***"}, STORED) == {"hosts": [B, A], "token": "fourth"}


@pytest.mark.parametrize(
    "given", [{"headers": [["x", "***"]]}, {"hosts": [{"host": "c", "password": "***"}]}, {"db_token": "***"}]
)
def test_a_mask_that_has_been_moved_is_refused(given):
    with pytest.raises(ValueError, match="type its secret again"):
        unmask(given, STORED)


def test_retry_options_without_a_count_are_not_dropped_silently(admin_client):
    response = admin_client.post(url(ActionInstance) + "add/", NEW | {"retry_delay": "30"})
    assert "retry_times" in response.context["adminform"].form.errors


def test_a_malformed_selection_gets_a_notice(admin_client):
    register()
    selection = {"action": "disable", "index": 0, "_selected_action": "abc"}
    assert "not valid" in admin_client.post(url(ActionInstance), selection, follow=True).text


@pytest.mark.parametrize(
    "words", [["pulls", "cancel", "--feed=Light", "--prefix="], ["workflows", "cancel", "--step="]]
)
def test_an_empty_filter_is_refused(words):
    with pytest.raises(CommandError, match="empty"):
        call_command(*words)


@pytest.mark.django_db
def test_a_number_that_is_also_another_units_id_is_refused():
    first = workflows.start(Idle())
    workflows.start(Idle(), id=first.pk)
    with pytest.raises(CommandError, match=f"say #{first.pk} or"):
        call_command("workflows", "cancel", str(first.pk))
    assert WorkUnit.objects.live().count() == 2


def test_a_time_that_has_passed_or_has_no_kind_is_refused(admin_client):
    for typed, field in [({"kind": "once", "at": "2020-01-31 09:00"}, "at"), ({"expression": "0 2 * * *"}, "kind")]:
        assert field in admin_client.post(url(ActionInstance) + "add/", NEW | typed).context["adminform"].form.errors


def test_an_instance_is_found_by_the_label_that_the_admin_shows(admin_client):
    instance = register("report", group="sales")
    for label in (str(instance), f"#{instance.pk}"):
        assert list(admin_client.get(url(ActionInstance, q=label)).context["cl"].result_list) == [instance]


@pytest.mark.django_db
def test_a_number_that_is_also_another_instances_name_is_refused():
    register(number := str(register("first").pk))
    with pytest.raises(CommandError, match="could be"):
        call_command("actions", "run", number)
