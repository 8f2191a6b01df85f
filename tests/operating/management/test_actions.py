import subprocess
import sys

import pytest
from django.core.management import CommandError, call_command

from scheduled_actions.models import ActionInstance
from scheduled_actions.operating.following import unseen
from tests.operating.commands import run
from tests.operating.scene import register
from tests.site.marks import let_go
from tests.support.cluster import ROOT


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
    assert unseen(["a", "b"], ["a", "b", "c"]) == ["c"]
    assert unseen(["a", "b", "c"], ["a", "[1 left out]", "c", "d"]) == ["d"]
    assert unseen(["a", "b"], ["a", "[5 left out]", "g"]) == ["[5 left out]", "g"]


@pytest.mark.django_db
def test_a_number_that_is_also_another_instances_name_is_refused():
    register(number := str(register("first").pk))
    with pytest.raises(CommandError, match="could be"):
        call_command("actions", "run", number)


def test_the_state_that_a_list_shows_can_be_asked_for(db):
    register()
    ActionInstance.objects.update(skips=3)

    assert [row["state"] for row in run("actions list --state skipping --json").json()] == ["skipping"]
