from pulling import Poll
from pulling.models import ScheduledPull
from scheduled_actions.models import ActionInstance, Job
from tests.operating.commands import run
from tests.site.customers import Plain
from tests.site.feeds import is_ready
from workflows.models import WorkUnit


def test_check_names_each_kind_of_row_whose_code_is_gone(scene):
    assert run("paceline check").code == 0
    ActionInstance.objects.filter(pk=scene.report.pk).update(listeners=["gone.Listener"])
    ScheduledPull.objects.update(feed="gone.Feed")
    for lane in ("actions", "pulls", "polls"):
        Job.objects.filter(lane=lane).update(code=f"gone.{lane}")
    WorkUnit.objects.filter(pk=scene.paused.pk).update(needs="renamed")

    outcome = run("paceline check --json")

    assert outcome.code == 1
    assert {row["code"] for row in outcome.json()} == {
        *(f"gone.{name}" for name in ("Listener", "Feed", "actions", "pulls", "polls")),
        f"{scene.paused.name}.renamed",
    }


def test_check_finds_no_code_missing_for_the_poll_of_an_account(db):
    Poll(Plain.request("/a", account=7)).until_true(is_ready).static_delay(60).execute()

    assert run("paceline check").code == 0
