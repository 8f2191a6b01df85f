import re

from pulling.models import QueuedPull, ScheduledPull
from scheduled_actions.models import ActionInstance, Trigger
from scheduled_actions.testing import drain
from tests.operating.pages import ADMINS, every_page, url
from tests.operating.scene import MARKUP, SECRET, beating_cluster, register
from workflows.models import WorkUnit


def test_no_page_shows_a_secret_or_markup_or_needs_inline_code(scene, admin_client, staff):
    beating_cluster(workers=[{"pid": 1, "lane": "actions", "jobs": [1], "seconds": 2, "resting": False}])
    visits = [(admin_client, page) for page in every_page()] + [(staff("view"), url(scene.report))]

    for client, page in visits:
        response = client.get(page, follow=True)
        assert response.status_code == 200, page
        assert SECRET not in response.text, page
        assert MARKUP not in response.text, page
        assert not re.search(r"<style|<[^>]* (style|on\w+)=|<script(?![^>]*src=)", response.text), page


def test_rows_whose_code_or_trigger_has_gone_bad_still_render(scene, admin_client):
    Trigger.objects.update(spec=["nonsense"])
    ActionInstance.objects.update(action="gone.Action", listeners=["gone.Listener"])
    ScheduledPull.objects.filter(pk=scene.schedule.pk).update(
        feed="gone.Feed", spec={"kind": "x"}, stored_templates=[7]
    )
    QueuedPull.objects.update(code="gone.Feed", payload="{")
    WorkUnit.objects.update(needs="renamed")

    for row in (scene.report, scene.schedule, scene.paused):
        assert "code missing" in admin_client.get(url(row)).text
        assert "code missing" in admin_client.get(url(type(row))).text
    assert "(unreadable)" in admin_client.get(url(QueuedPull)).text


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


def test_a_site_of_ones_own_keeps_its_links_to_itself(scene, admin_client):
    for page in [*(url(each.model) for each in ADMINS), url(scene.report), url(scene.paused), url(scene.queued)]:
        response = admin_client.get(page.replace("/admin/", "/own/"))
        assert response.status_code == 200
        assert '="/admin/' not in response.text, page
