import re

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import workflows
from pulling.models import PollState, Pull, QueuedPull, ScheduledPull
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Cluster, Execution, Trigger
from scheduled_actions.testing import drain
from tests.operating.pages import ADMINS, every_page, url
from tests.operating.scene import MARKUP, SECRET, beating_cluster, register
from tests.site.feeds import Recording
from tests.site.workflows import Listener
from workflows.models import WorkUnit

OUR_TABLE = re.compile("scheduled_actions_|pulling_|workflows_")


def test_every_list_renders_when_there_is_nothing(admin_client):
    for model_admin in ADMINS:
        assert admin_client.get(url(model_admin.model)).status_code == 200


def test_no_page_shows_a_secret_or_markup_or_needs_inline_code(scene, admin_client, staff):
    beating_cluster(workers=[{"pid": 1, "lane": "actions", "jobs": [1], "seconds": 2, "resting": False}])
    visits = [(admin_client, page) for page in every_page()] + [(staff("view"), url(scene.report))]

    for client, page in visits:
        response = client.get(page, follow=True)
        assert response.status_code == 200, page
        assert SECRET not in response.text, page
        assert MARKUP not in response.text, page
        assert not re.search(r"<style|<[^>]* (style|on\w+)=|<script(?![^>]*src=)", response.text), page


def test_a_list_takes_as_many_queries_for_many_rows_as_for_few(scene, admin_client):
    def queries():
        counts = {}
        for model_admin in ADMINS:
            admin_client.get(url(model_admin.model))
            with CaptureQueriesContext(connection) as captured:
                admin_client.get(url(model_admin.model))
            # The clock asks the database for the time now and then, whatever the page.
            counts[model_admin.model] = sum(bool(OUR_TABLE.search(query["sql"])) for query in captured)
        return counts

    few = queries()
    for number in range(8):
        register(f"more {number}", trigger=IntervalTrigger(60)).execute(delay=60)
        Recording.schedule(f"more {number}", "/more", every=60, delay=60)
        Recording.pull(f"/{number}", delay=60).cancel()
        Recording.pull(f"/{number}", delay=60)
        workflows.start(Listener())

    assert queries() == few


def test_a_long_list_is_paged_without_being_counted(admin_client):
    Recording.pull_many([f"/{number}" for number in range(320)])

    assert "More than 250 queued pulls" in admin_client.get(url(QueuedPull)).text
    last = admin_client.get(url(QueuedPull, p=7))
    assert "320 queued pulls" in last.text
    assert [row.url[-2:] for row in last.context["cl"].result_list][-2:] == ["/1", "/0"]


def test_executions_are_filtered_by_status_and_by_instance(scene, admin_client):
    def listed(**query):
        return admin_client.get(url(Execution, **query)).context["cl"].result_list

    assert listed(status="queued") == [scene.queued]
    assert listed(status="running") == []
    assert listed(status="unsuccessful") == [scene.failing.executions.get()]
    assert listed(instance=scene.report.pk) == [scene.queued, scene.completed]


@pytest.mark.parametrize(
    "query",
    [
        {"p": -1},
        {"p": 10**30},
        {"status": "\0"},
        {"instance": "x"},
        {"instance": 10**30},
        {"state": "?"},
        {"o": "9.x"},
        {"q": "\0"},
    ],
)
def test_a_mangled_query_string_is_no_server_error(admin_client, query):
    for model in (ActionInstance, Execution, QueuedPull, WorkUnit):
        assert admin_client.get(url(model, **query), follow=True).status_code in (200, 400)


def test_a_query_string_cannot_probe_hidden_columns(admin_client):
    for model, column in [(Pull, "payload"), (ScheduledPull, "tickets"), (PollState, "result"), (WorkUnit, "state")]:
        assert admin_client.get(url(model, **{f"{column}__icontains": "a"})).status_code == 400


def test_rows_whose_code_or_trigger_has_gone_bad_still_render(scene, admin_client):
    Trigger.objects.update(spec=["nonsense"])
    ActionInstance.objects.update(action="gone.Action", listeners=["gone.Listener"])
    ScheduledPull.objects.filter(pk=scene.schedule.pk).update(feed="gone.Feed", spec={"kind": "x"}, tickets=[7])
    QueuedPull.objects.update(code="gone.Feed", payload="{")
    WorkUnit.objects.update(needs="renamed")

    for row in (scene.report, scene.schedule, scene.paused):
        assert "code missing" in admin_client.get(url(row)).text
        assert "code missing" in admin_client.get(url(type(row))).text
    assert "(unreadable)" in admin_client.get(url(QueuedPull)).text


def test_the_overview_gives_each_problem_with_its_cause_and_a_link(scene, admin_client):
    page = admin_client.get(url(Cluster)).text

    assert page.index("No cluster is alive") < page.index("prices/sync has been failing")
    assert "RuntimeError: try 1 failed" in page
    assert url(scene.failing.executions.get()) in page
    for words in ("MeteredProvider is paused", "OtherProvider is disabled", "1 Fragile unit failed", "not yet"):
        assert words in page


def test_the_overview_keeps_causes_from_those_who_may_not_view_their_rows(scene, staff):
    page = staff("view_cluster").get(url(Cluster)).text

    assert "prices/sync has been failing" in page
    assert "try 1 failed" not in page
    assert "Use of limits" not in page


def test_staff_without_permission_see_nothing(scene, staff):
    client = staff()
    for model_admin in ADMINS:
        assert client.get(url(model_admin.model)).status_code == 403
    assert client.get(url(scene.completed)).status_code == 403
    assert client.get(url(ActionInstance, "preview")).status_code == 403


def test_a_page_refreshes_itself_only_while_its_execution_is_live(admin_client):
    execution = register().execute()
    live = {"Paceline-Live": "1"}
    assert "data-refresh" in admin_client.get(url(execution), headers=live).text

    drain()

    part = admin_client.get(url(execution), headers=live).text
    assert "completed" in part
    assert "data-refresh" not in part
    assert "<html" not in part


def test_a_units_page_shows_its_timeline_and_what_it_waits_for(scene, admin_client):
    page = admin_client.get(url(scene.paused)).text

    assert "the event ping (alice)" in page
    assert "send/?type=ping&amp;key=alice" in page
    assert "RuntimeError: not yet" in admin_client.get(url(scene.failed)).text


def test_a_search_ignores_case_and_takes_wildcards_as_text(admin_client):
    instance = register("Émile's Nightly report")

    for words, found in [("NIGHTLY Report", [instance]), ("Émile", [instance]), ("%", [])]:
        assert admin_client.get(url(ActionInstance, q=words)).context["cl"].result_list == found
