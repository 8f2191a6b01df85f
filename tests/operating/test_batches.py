"""What an operator sees of batches, and can do to them."""

from types import SimpleNamespace

import pytest

from pulling.models import Pull
from pulling.testing import respond
from scheduled_actions import batch, queue
from scheduled_actions.models import Batch, Cluster, FailedMember
from scheduled_actions.monitoring.health import Report
from scheduled_actions.testing import advance, drain
from tests.operating.commands import run
from tests.operating.pages import url
from tests.operating.scene import MARKUP
from tests.site import batched
from tests.site.customers import Tenant, Tenants
from tests.site.feeds import Issues, Recording

pytestmark = pytest.mark.django_db
HELD = (
    "1 of Tenant for account acme, waiting for the account acme. It is disabled, so its pulls wait until it is enabled"
)


@pytest.fixture
def made():
    Tenants.for_account("acme").disable()
    with batch(MARKUP) as stuck:
        failed = batched.branch.enqueue("fail")
        Recording.pull_many(["/gone", "/gone"])
        Tenant.pull("/own", account="acme")
    with batch("broken", then=batched.report_at_the_second_try) as broken:
        batched.branch.enqueue("ok")
    with respond({"/gone": 404}):
        drain(raise_errors=False)
    return SimpleNamespace(stuck=stuck, broken=broken, failed=failed)


def test_batches_and_their_failed_members_are_searched_and_filtered_by_time(made, admin_client):
    def listed(model, **query):
        return admin_client.get(url(model, **query)).context["cl"].result_list

    assert (listed(Batch, q="ROKE", since="1h"), listed(Batch, until="1h")) == ([made.broken], [])
    assert len(listed(FailedMember, q="recording", since="1h")) == 2


def test_the_pages_show_progress_what_it_waits_for_and_link_its_failed_members(made, admin_client):
    page = admin_client.get(url(made.stuck)).text
    for part in ("3 of 4", HELD, "It was told to.", "data-refresh", url(made.failed)):
        assert part in page
    assert page.count(url(Pull.objects.get())) == 2
    listed = admin_client.get(url(Batch)).text
    assert ("1 pending, 3 failed" in listed, "its callback failed" in listed) == (True, True)
    failures = admin_client.get(url(FailedMember, batch=made.stuck.pk)).text
    assert "3 failed members" in failures
    assert MARKUP not in page + listed + failures + admin_client.get(url(made.stuck.failures[0])).text
    assert "mail server" in admin_client.get(url(made.broken)).text


def test_the_admin_cancels_and_retries(made, admin_client):
    admin_client.post(url(made.stuck, "cancel"), {"sure": "yes"})
    admin_client.post(url(made.broken, "retry"), {"sure": "yes"})
    drain()
    assert (batched.state(made.stuck), batched.reports()) == (("cancelled", {"failed": 3, "cancelled": 1}), ["broken"])


def test_the_overview_names_a_failed_callback_and_what_a_batch_has_waited_on_for_a_day(made, admin_client):
    def kinds():
        return [problem.kind for problem in Report().problems if problem.model is Batch]

    with batch("bounded", timeout="2d"):
        Tenant.pull("/own", account="acme")
    assert kinds() == ["failed_batch"]
    advance("25h")
    assert kinds() == ["waiting_batch"]
    assert f"waits for {HELD}." in admin_client.get(url(Cluster)).text


def test_a_run_that_holds_up_a_batch_is_named_with_its_account():
    with batch("nightly") as nightly:
        Issues.run(account=7, repo="site", delay=9000)
    [wait] = run(f"batches show {nightly.pk} --json").json()["waits_for"]
    assert wait.startswith("1 of Issues for account 7, waiting for its time, in 2 h")


def test_the_command(made, monkeypatch):
    stuck, broken = made.stuck.pk, made.broken.pk
    assert [row["pending"] for row in run("batches list --json").json()] == [0, 1]
    assert [row["id"] for row in run("batches list --status running --json").json()] == [stuck]
    assert "broken" in run("batches list --name broken").out
    assert run(f"batches show {stuck} --json").json()["waits_for"] == [HELD]
    assert "It was told to." in run(f"batches failures {stuck}").out
    assert "There is no batch #0" in run("batches show 0").err

    monkeypatch.setattr("scheduled_actions.management.commands.batches.sleep", lambda seconds: drain())
    assert run(f"batches retry {broken}").code == run(f"batches show {broken} --wait").code == 0
    assert run(f"batches cancel {broken}").code == 1
    assert run(f"batches cancel {stuck}").out == "Cancelled 1 batch.\n"
    ended = run(f"batches show {stuck} --wait")
    assert (ended.code, "ended as cancelled: 3 failed, 1 cancelled" in ended.err) == (1, True)


def test_a_task_in_a_paused_queue_is_named_with_that_cause(admin_client):
    queue("default").pause()
    with batch("nightly") as nightly:
        batched.branch.enqueue("ok")
    assert "1 of branch, waiting for the queue default to be resumed" in admin_client.get(url(nightly)).text
