"""The main job, end to end, in real clusters."""

from django_q.models import Schedule, Success, Task
from django_q.tasks import async_task

from pulling.models import Pull, QueuedPull, ScheduledPull
from scheduled_actions import CronTrigger
from scheduled_actions.models import ActionInstance, Cluster, Job
from tests.site.actions import Note
from tests.site.feeds import Recording
from tests.site.marks import marks
from tests.site.models import Write
from tests.support.cluster import wait_for


def test_feeds_are_pulled_on_schedule_while_a_cron_action_runs_and_every_line_is_json(start_cluster, server):
    server.answers["/score"] = {"goals": 2}
    Recording.schedule("score", "/score", every=0.3, times=3)
    instance = ActionInstance.objects.register(name="report", action=Note, trigger=CronTrigger("* * * * * ?"))

    cluster = start_cluster()

    wait_for(lambda: not ScheduledPull.objects.exists() and not QueuedPull.objects.exists())
    wait_for(lambda: instance.executions.filter(status="completed").count() >= 2)
    assert cluster.stop() == 0
    assert Write.objects.count() == Pull.objects.filter(status="succeeded").count() == len(server.received) > 0
    assert Recording.statistics().succeeded == len(server.received)
    assert cluster.lines("pull.ended")
    assert cluster.lines("execution.ended")
    assert not [line for line in cluster.lines() if line["log.level"].lower() in ("error", "critical")]
    assert len(marks("cluster started")) == 1
    assert not Cluster.objects.exists()
    assert not Job.objects.running().exists()


def test_the_sites_own_tasks_and_schedules_run_in_the_same_cluster(start_cluster):
    Schedule.objects.create(func="tests.site.tasks.double", args="4")
    for number in range(20):
        async_task("tests.site.tasks.double", 100 + number)

    start_cluster()

    wait_for(lambda: Success.objects.count() == 21)
    assert sorted(task.result for task in Task.objects.all()) == [8, *range(200, 240, 2)]
