import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import workflows
from pulling.models import PollState, ProviderState, Pull, QueuedPull, ScheduledPull
from scheduled_actions import IntervalTrigger
from scheduled_actions.engine.db import bulk
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.testing import now
from tests.operating.pages import ADMINS, url
from tests.operating.scene import register
from tests.site.actions import Note
from tests.site.feeds import Issues, Recording
from tests.site.workflows import Listener
from workflows.models import WorkUnit


def test_every_list_renders_when_there_is_nothing(admin_client):
    for model_admin in ADMINS:
        assert admin_client.get(url(model_admin.model)).status_code == 200


def test_a_list_takes_as_many_queries_for_many_rows_as_for_few(scene, admin_client):
    def queries():
        counts = {}
        for model_admin in ADMINS:
            admin_client.get(url(model_admin.model))
            with CaptureQueriesContext(connection) as captured:
                admin_client.get(url(model_admin.model))
            counts[model_admin.model] = len(captured)
        return counts

    Recording.pull("/ready")  # The clusters are read only for work that is ready.
    Recording.pull("/ready", account="first")
    workflows.start(Listener())
    few = queries()
    for number in range(8):
        register(f"more {number}", trigger=IntervalTrigger(60)).execute(delay=60)
        Recording.schedule(f"more {number}", "/more", every=60, delay=60)
        Recording.pull(f"/{number}", delay=60).cancel()
        Recording.pull(f"/{number}", delay=60)
        workflows.start(Listener())
        Issues.apply([{"number": None}], account=number, repo="site")
        Recording.provider.for_account(number).configure(base_url="https://own.test")
        Recording.pull("/own", account=number)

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


def test_a_search_ignores_case_and_takes_wildcards_as_text(admin_client):
    instance = register("Émile's Nightly report")

    for words, found in [("NIGHTLY Report", [instance]), ("Émile", [instance]), ("%", [])]:
        assert admin_client.get(url(ActionInstance, q=words)).context["cl"].result_list == found


def test_an_instance_is_found_by_the_label_that_the_admin_shows(admin_client):
    instance = register("report", group="sales")
    for label in (str(instance), f"#{instance.pk}"):
        assert list(admin_client.get(url(ActionInstance, q=label)).context["cl"].result_list) == [instance]


@pytest.mark.skipif(connection.vendor != "mysql", reason="It reads MySQL's counters.")
def test_listing_instances_reads_only_the_end_of_their_history(admin_client):
    def rows_read():
        with connection.cursor() as cursor:
            cursor.execute("SHOW SESSION STATUS LIKE 'Handler_read%'")
            return sum(int(count) for _, count in cursor.fetchall())

    instances = [register(name) for name in ("busy", "idle")]
    row = {"instance_id": instances[0].pk, "action": Note.dotted_path, "status": "completed"}
    bulk.insert(Execution, [row] * 2000, scheduled_for=now(), aged_from=now())
    before = rows_read()

    listed = admin_client.get(url(ActionInstance)).context["cl"].result_list

    assert [len(instance.recent) for instance in listed] == [15, 0]
    assert rows_read() - before < 1000


def test_a_provider_is_listed_with_its_backlog_and_found_by_its_state(scene, admin_client):
    def listed(**query):
        return admin_client.get(url(ProviderState, **query)).context["cl"].result_list

    Recording.pull_many(["/1", "/2"])

    assert {row: row.waiting for row in listed() if row.waiting} == {scene.provider: 2}
    assert (listed(state="paused"), listed(state="disabled")) == ([scene.throttled], [scene.disabled])
