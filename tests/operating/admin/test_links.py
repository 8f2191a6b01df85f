import html
import re

import pytest

import workflows
from pulling.models import SyncRun
from scheduled_actions.models import Cluster
from tests.operating.pages import ADMINS, url
from tests.operating.scene import beating_cluster
from tests.site.workflows import Listener
from workflows.models import QueuedEvent, WorkUnit


def links_on(client, page):
    found = re.findall(r'href="(/admin/[^"]*)"', client.get(page, follow=True).text)
    return {html.unescape(link).partition("?")[0] for link in found}


def test_whoever_may_view_one_kind_of_row_is_offered_no_link_to_another(scene, staff):
    beating_cluster()
    for model in (each.model for each in ADMINS):
        client = staff(f"view_{model._meta.model_name}")
        rows = [row for row in vars(scene).values() if type(row) is model]
        links = set().union(*(links_on(client, page) for page in [url(model), *map(url, rows)]))
        assert url(model) in links
        for link in links:
            assert link.startswith(url(model)) or client.get(link).status_code == 200, (model, link)


def test_whoever_may_only_send_events_is_offered_no_list(staff):
    client = staff("send_queuedevent")

    assert {client.get(link).status_code for link in links_on(client, url(QueuedEvent, "send"))} == {200}


@pytest.mark.parametrize("kind", ["execution", "poll", "sync run", "work unit"])
def test_an_error_links_the_rows_that_it_mentions(scene, admin_client, kind):
    row = {"execution": scene.completed, "poll": scene.poll, "sync run": scene.unforced, "work unit": scene.paused}[
        kind
    ]
    WorkUnit.objects.filter(pk=scene.failed.pk).update(error=f"It waited for {kind} #{row.pk}, which ended as <b>.")

    for page in (url(scene.failed), url(WorkUnit, status="failed"), url(Cluster)):
        assert f" #{row.pk}</a>, which ended as &lt;b&gt;" in admin_client.get(page).text
    assert url(row) in links_on(admin_client, url(scene.failed))


def test_rows_are_named_by_what_people_know(scene, admin_client, settings):
    titles = {
        scene.paused: "Listener order-1",
        workflows.start(Listener(name="ann")): f"Listener #{WorkUnit.objects.latest('pk').pk}",
        scene.silent: f"silent of Other, every 1 hour ({settings.TIME_ZONE})",
        scene.completed: f"Execution #{scene.completed.pk} of {scene.report}",
        scene.account: "Account open of Tenants",
    }

    assert {row: admin_client.get(url(row)).context["title"] for row in titles} == titles


def test_an_accounts_page_links_to_its_sync_runs(scene, admin_client):
    assert url(SyncRun, account="open") in admin_client.get(url(scene.account)).text
