"""One piece of every kind of work, to show that a site's cluster does it all."""

from datetime import timedelta

from django.utils import timezone
from django_q.models import Success
from django_q.tasks import async_task

import workflows
from pulling import Poll
from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.models import ActionInstance, Execution, Job
from tests.site import feeds
from tests.site.actions import Heard, Note, hang, quiet
from tests.site.marks import marks
from tests.site.models import Write
from tests.site.workflows import Listener
from tests.support.cluster import wait_for, wait_for_status

ANSWERS = {f"/{name}": {"ready": True} for name in ("pull", "tick", "metered", "light", "conditional", "poll")}
WRITES = ["conditional", "function poll", "metered", "pull", "request poll", "step", "tick", "timer"]


def ask_for_everything():
    register = ActionInstance.objects.register
    register(name="ticking", action=quiet, concurrency="allow", trigger=IntervalTrigger(0.1, times=3, catch_up=3))
    retried = register(name="retried", action=Note, listener=Heard, retry=Retry(times=1, delay=0.05))
    retried.execute({"fail": 1}, delay=0.05)
    feeds.Watched.pull("/pull", expires=600)
    feeds.Conditional.pull("/conditional", delay=0.05)
    feeds.Metered.pull("/metered")
    feeds.Light.pull_many([f"/light?{number}" for number in range(20)])
    feeds.Recording.schedule("once", "/tick")
    workflows.start(Listener("step"))
    workflows.start(Listener("timer", key="nobody's", patience=0.05), id="once")
    workflows.trigger("ping", id="once")
    polls = {"function": Poll(feeds.look, name="p", ready_at=2), "request": Poll(feeds.Light.request("/poll"))}
    for name, poll in polls.items():
        poll.until_true(feeds.is_ready).static_delay(0.05).then(feeds.keep, name=f"{name} poll").execute()


def assert_everything_is_done(*clusters):
    def failures():
        return [line for cluster in clusters for line in cluster.lines() if line["log.level"] in ("error", "critical")]

    ended = Execution.objects.filter(instance__isnull=False, ended_at__isnull=False)
    wait_for(
        lambda: failures() or (ended.count() == 4 and Write.objects.count() >= len(WRITES) and not Job.objects.exists())
    )
    assert not failures()
    assert sorted(Write.objects.values_list("name", flat=True)) == WRITES
    assert {execution.status for execution in ended} == {"completed"}
    assert all(timedelta(0) <= each.ended_at - each.scheduled_for < timedelta(minutes=5) for each in ended)
    assert abs(timezone.now() - feeds.Light.statistics().last_success_at) < timedelta(minutes=5)


def assert_it_all_works(start_cluster, server, **options):
    server.answers |= ANSWERS
    cluster = start_cluster(**options).wait_until_up()
    ask_for_everything()
    task = async_task("tests.site.tasks.double", 1)
    assert_everything_is_done(cluster)
    wait_for(Success.objects.filter(pk=task).exists)
    return cluster


def assert_a_query_can_be_cancelled():
    execution = ActionInstance.objects.register(name="hang", action=hang).execute({"how": "query"})
    wait_for(lambda: marks("hanging"))
    execution.cancel()
    wait_for_status(execution, "cancelled")
