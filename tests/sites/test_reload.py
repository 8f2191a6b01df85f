"""`qcluster --reload`, on a site whose task is edited."""

import os

import psutil
from django.db import transaction

from scheduled_actions.models import Job
from tests.site.marks import let_go, marks
from tests.site.queued import add
from tests.support.cluster import PATIENCE, is_alive, wait_for

TASK = """
from scheduled_actions import task
from tests.site.marks import hold, mark

@task
def add(number):
    mark("began")
    hold(number)
    return {answer!r}
"""


def test_it_runs_edited_code_survives_an_error_and_lets_running_work_end(start_cluster, tmp_path):
    def write(name, text):
        (site / f"{name}.new").write_text(text)
        os.replace(site / f"{name}.new", site / f"{name}.py")

    def enqueue(number):
        """Queue a task that only the cluster can import."""
        with transaction.atomic():
            execution = add.enqueue(number)
            Job.objects.filter(ref=execution.job_ref).update(code="task:edited.add")
        return execution

    (site := tmp_path / "site").mkdir()
    write("reloaded", "from tests.settings import *")
    write("edited", TASK.format(answer="old"))
    slow = enqueue(1)
    cluster = start_cluster(arguments=["--reload"], env={"DJANGO_SETTINGS_MODULE": "reloaded", "PYTHONPATH": str(site)})
    wait_for(lambda: marks("began"))

    write("reloaded", "from tests.settings import")
    wait_for(lambda: "cluster.waiting" in cluster.log.read_text())
    assert "SyntaxError" in cluster.log.read_text()
    write("reloaded", "from tests.settings import *")
    let_go(2)
    assert enqueue(2).wait(PATIENCE) == "old"

    write("edited", TASK.format(answer="newer"))
    wait_for(lambda: cluster.log.read_text().count("cluster.stopping") >= 2)
    assert enqueue(2).wait(PATIENCE) == "newer"

    family = psutil.Process(cluster.pid).children(recursive=True)
    cluster.process.terminate()
    let_go(1)
    assert cluster.process.wait(PATIENCE) == 0
    assert (slow.wait(0), slow.attempt) == ("old", 1)
    assert not [process for process in family if is_alive(process.pid)]
