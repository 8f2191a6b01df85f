import html
import re
from datetime import timedelta

import pytest

import workflows
from pulling.models import AccountState, PollState, Pull, QueuedPull, RejectedRecord, ScheduledPull, SyncRun
from pulling.testing import respond
from scheduled_actions.admin import scanning
from scheduled_actions.models import Cluster, Execution, Throughput
from scheduled_actions.testing import advance, now
from tests.operating.pages import url
from tests.operating.scene import SECRET, register
from tests.pulling.helpers import ANY
from tests.site.feeds import Light, Recording
from tests.site.workflows import Listener
from workflows.models import QueuedEvent, WorkUnit


@pytest.fixture
def listed(admin_client):
    return lambda model, **query: admin_client.get(url(model, **query)).context["cl"].result_list


@pytest.fixture
def small_parts(monkeypatch):
    """Makes a table of a few rows a large one, of which a search reads one part."""
    for name, value in {"FEW": 3, "PART_ROWS": 2, "PART_KEYS": 1, "SECONDS": -1}.items():
        monkeypatch.setattr(scanning, name, value)


def link_in(page, text):
    return html.unescape(re.search(f'href="([^"]*)">{text}', page.text)[1])


def test_each_list_finds_a_row_by_part_of_its_name_in_any_case(scene, listed):
    task = register("other").execute(delay=60)
    Execution.objects.filter(pk=task.pk).update(instance=None, task={"key": "Invoice:77"})
    for model, words, found in [
        (WorkUnit, "DER-1", [scene.paused]),
        (ScheduledPull, "ALERT watched", [scene.schedule]),
        (QueuedEvent, "Wanted", [scene.event]),
        (PollState, "Alert", [scene.poll]),
        (AccountState, "PEN", [scene.account]),
        (Pull, "GONE recording", [scene.lost]),
        (QueuedPull, "LATER recording", [scene.waiting]),
        (SyncRun, "ISSUES alert", [scene.delayed_run]),
        (RejectedRecord, "password", [scene.rejected]),
        (Execution, "Prices/syn", list(scene.failing.executions.all())),
        (Execution, "voice:77", [task]),
        (Execution, f"#{scene.queued.pk}", [scene.queued]),
    ]:
        assert listed(model, q=words) == found, (model, words)


def test_a_search_does_not_find_what_is_masked(scene, listed, admin_client):
    SyncRun.objects.update(name=f"repo=https://ann:{SECRET}@own.test")
    for model in (Pull, QueuedPull, SyncRun, RejectedRecord):
        assert listed(model, q=SECRET[:6]) == [], model

    for across in "01":
        chosen = {"action": "pull_now", "_selected_action": scene.waiting.pk, "select_across": across}
        assert "no longer matches" in admin_client.post(url(QueuedPull, q=SECRET[:6]), chosen, follow=True).text


def test_a_search_that_stops_early_says_so_and_goes_on_with_older_rows(admin_client, small_parts):
    units = [workflows.start(Listener(), id=f"order-{number}") for number in (10420, 1, 2, 3, 4, 1042, 5)]
    page, found = admin_client.get(url(WorkUnit, q="1042")), []
    while "The search stopped early" in page.text:
        found.append(page.context["cl"].result_list)
        page = admin_client.get(url(WorkUnit) + link_in(page, "Search older rows"))

    assert [*found, page.context["cl"].result_list] == [[units[5]], [], [units[0]]]
    assert link_in(page, "Back to the newest") == "?q=1042"


def test_a_whole_id_is_found_however_old_and_comes_first(listed, small_parts):
    units = [workflows.start(Listener(), id=f"order-{number}") for number in (1, 2, 3, 4, 5, 10)]

    assert listed(WorkUnit, q="order-1") == [units[0], units[5]]


def test_a_search_among_the_few_rows_of_an_indexed_filter_does_not_stop(admin_client, small_parts):
    Light.pull_many(["/gone", *["/a", "/b", "/c", "/d", "/e", "/f"]])
    with respond(ANY | {"/gone": 404}):
        advance(1)

    page = admin_client.get(url(Pull, q="gone", status="failed"))

    assert "stopped early" not in page.text
    assert len(page.context["cl"].result_list) == 1


def test_pulls_are_filtered_by_when_they_ended(listed, small_parts, settings):
    settings.TIME_ZONE = "Etc/GMT-2"
    began = now()
    for paths in (["/a"], ["/b"], ["/c", "/d", "/e", "/f"]):
        Light.pull_many(paths)
        with respond(ANY):
            advance(timedelta(hours=2))
    since, until = (f"{began + timedelta(hours=2 + hours):%Y-%m-%dT%H:%M}" for hours in (1, 3))

    assert [pull.url[-2:] for pull in listed(Pull, since=since, until=until)] == ["/b"]
    assert len(listed(Pull, since="3h", status="succeeded")) == 4
    assert listed(Pull, since="1h") == []


def test_queued_pulls_and_executions_are_filtered_by_when_they_are_due(listed):
    instance = register()
    for delay in (60, 7200):
        Recording.pull(f"/{delay}", delay=delay)
        instance.execute(delay=delay)
    soon = (now() + timedelta(hours=1)).isoformat()

    for model in (QueuedPull, Execution):
        assert (listed(model, until=soon), listed(model, since=soon)) == (
            [model.objects.earliest("pk")],
            [model.objects.latest("pk")],
        )


@pytest.mark.parametrize(
    "query", [{"since": "x"}, {"until": "9999-12-31T23:59-12:00"}, {"since": "0001-01-01"}, {"before": "x"}]
)
def test_a_mangled_time_or_key_is_no_server_error(admin_client, query):
    assert admin_client.get(url(Pull, **query), follow=True).status_code == 200


def test_the_overview_links_each_count_of_failures_to_its_rows(scene, admin_client):
    rows = {"pulls": scene.lost, "actions": scene.failing.executions.get(), "workflows": scene.failed}
    Throughput.objects.bulk_create(Throughput(minute=now(), lane=lane, failed=71) for lane in rows)
    overview = admin_client.get(url(Cluster))

    for lane, row in rows.items():
        address = re.findall(f'(?:{lane} 71 .<a href="|href="(?=[^"]*">{lane} 71))([^"]*)', overview.text)[0]
        assert admin_client.get(html.unescape(address)).context["cl"].result_list == [row]
