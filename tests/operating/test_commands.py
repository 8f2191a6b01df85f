import subprocess
import sys

from pulling.models import PollState, QueuedPull, ScheduledPull
from scheduled_actions.management.commands.actions import _unseen
from scheduled_actions.models import ActionInstance, Job
from scheduled_actions.operating import command
from scheduled_actions.testing import drain
from tests.operating.commands import run
from tests.operating.scene import SECRET, register
from tests.site.feeds import Other, Recording
from tests.site.marks import let_go
from tests.site.workflows import notes
from tests.support.cluster import ROOT
from workflows.models import QueuedEvent, WorkUnit


def test_every_view_prints_a_table_or_json_and_no_secret(scene):
    lines = [
        *(
            f"actions {verb}"
            for verb in ("list", "executions", f"show {scene.report.pk}", f"execution {scene.completed.pk}")
        ),
        *(f"pulls {verb}" for verb in ("list", "feeds", "providers", "queue", "history", f"show {scene.lost.pk}")),
        *(f"polls {verb}" for verb in ("list", f"show {scene.poll.pk}", f"show {scene.polled.pk}")),
        *(f"workflows {verb}" for verb in ("list", "events", "show order-1", f"show {scene.failed.pk}")),
    ]

    for line in lines:
        table, data = run(line), run(f"{line} --json")
        assert (table.code, data.code) == (0, 0), line
        assert len(table.out.splitlines()) > 1, line
        assert data.json(), line
        assert SECRET not in table.out + data.out, line


def test_a_mistake_exits_non_zero_and_names_its_cause(scene):
    register("sync")
    mistakes = {
        "actions run nothing": "No instance is named nothing",
        "actions run sync": "could be",
        "actions run off": "is disabled",
        "actions run prices/sync --parameters {": "not JSON",
        "actions run prices/sync --delay soon": "delay",
        f"actions cancel --execution {scene.completed.pk}": "does not apply",
        f"actions execution {10**30}": "There is no execution",
        "actions list --limit 0": "--limit",
        "pulls cancel": "Say which",
        "pulls cancel --queued": "--queued takes",
        "pulls disable nothing": "No schedule has the key nothing",
        "pulls disable --provider os.system": "No provider is named",
        "pulls reschedule silent --every 0": "every",
        "polls cancel 0": "There is no poll",
        "workflows cancel": "Say which",
        "workflows retry order-1": "does not apply",
        "workflows start os.system": "No workflow is named",
        """workflows start listener --state '{"times": "many"}'""": "times",
        """workflows start listener --state '{"tiems": 1}'""": "no field tiems",
        "workflows trigger @ended": "type may not",
    }

    for line, words in mistakes.items():
        outcome = run(line)
        assert outcome.code, line
        assert words in outcome.err, line


def test_an_instance_is_run_cancelled_switched_and_deleted_by_name(db):
    instance = register("Nightly report", group="sales")

    queued = run("""actions run 'nightly REPORT' --parameters '{"size": 2}' --delay PT1H --json""").json()
    assert (queued["status"], queued["parameters"]) == ("queued", {"size": 2})
    assert run("actions cancel 'sales/Nightly report'").code == 0
    assert instance.executions.get().status == "cancelled"
    assert [run(f"actions disable {instance.pk} --json").json()["changed"] for _ in range(2)] == [1, 0]
    assert run("actions --json list --state disabled --group sales").json()[0]["id"] == instance.pk
    assert run(f"actions delete {instance.pk}").code == 0
    assert not ActionInstance.objects.exists()


def test_pulls_and_polls_are_managed(scene):
    for line in (
        "pulls reschedule --prefix match: --every 5 --priority high",
        "pulls enable silent",
        "pulls run silent",
        "pulls enable --provider otherprovider",
        "pulls resume MeteredProvider",
        "pulls retry --feed Recording",
        f"pulls cancel --queued {scene.waiting.pk}",
        f"polls run {scene.poll.pk}",
        f"polls cancel {scene.poll.pk}",
    ):
        assert run(f"{line} --json").json() == {"matched": 1, "changed": 1}, line

    schedule = ScheduledPull.objects.get(pk=scene.schedule.pk)
    assert (schedule.every, schedule.priority) == (5, -100)
    assert sorted(pull.feed for pull in QueuedPull.objects.all()) == [Other.dotted_path, Recording.dotted_path]
    assert PollState.objects.get(pk=scene.poll.pk).status == "cancelled"


def test_units_are_started_sent_events_retried_and_cancelled(scene):
    assert run("""workflows start Listener --id new --state '{"key": "bob"}'""").code == 0
    assert run("workflows trigger ping --key bob --data 7").code == 0
    assert run("workflows retry --class fragile").code == 0
    assert run("workflows cancel order-1").code == 0
    assert run(f"workflows discard {scene.event.pk}").code == 0
    drain()

    assert notes("heard") == [7]
    assert list(WorkUnit.objects.order_by("pk").values_list("status", flat=True)) == [
        "cancelled",
        "completed",
        "completed",
    ]
    assert not QueuedEvent.objects.filter(type="unwanted").exists()


def test_long_work_reports_its_progress_beside_the_output(db, monkeypatch):
    monkeypatch.setattr(command, "BATCH", 4)
    Recording.pull_many([f"/{number}" for number in range(10)])

    outcome = run("pulls cancel --queued --feed Recording --json")

    assert outcome.json()["changed"] == 10
    assert outcome.err.splitlines() == ["4 of 10", "8 of 10", "10 of 10"]


def test_stored_text_cannot_drive_the_terminal(db):
    instance = register("red \x1b[31m")

    assert "\x1b" not in run("actions list").out + run(f"actions show {instance.pk}").out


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


def test_run_with_wait_follows_the_log_and_exits_as_the_run_ends(start_cluster):
    register(parameters={"hold": "report"})
    cluster = start_cluster()
    line = [sys.executable, "-m", "django", "actions", "run", "report", "--wait"]

    with subprocess.Popen(line, cwd=ROOT, env=cluster.env, stdout=subprocess.PIPE, text=True) as waiting:
        try:
            assert "INFO holding" in waiting.stdout.readline()
        finally:
            let_go("report")
        assert "completed" in waiting.stdout.read()
    assert waiting.returncode == 0

    failed = run("""actions run report --wait --json --parameters '{"fail": 1}'""")
    assert (failed.code, failed.json()["status"]) == (1, "failed")


def test_following_a_log_that_loses_its_middle_repeats_no_line():
    assert _unseen(["a", "b"], ["a", "b", "c"]) == ["c"]
    assert _unseen(["a", "b", "c"], ["a", "[1 left out]", "c", "d"]) == ["d"]
    assert _unseen(["a", "b"], ["a", "[5 left out]", "g"]) == ["[5 left out]", "g"]
