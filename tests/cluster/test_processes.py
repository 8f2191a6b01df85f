"""What django-q2's processes do when they are killed, signalled or crowded."""

import os
import signal
from datetime import timedelta
from functools import partial

import psutil
import pytest
from django_q.models import Success
from django_q.tasks import async_task

from pulling import Poll
from pulling.models import Pull
from scheduled_actions import IntervalTrigger, Retry
from scheduled_actions.engine.execution.lanes import reserved_workers
from scheduled_actions.models import Cluster, Execution
from tests.site import actions
from tests.site.actions import fan_out, hang, quiet
from tests.site.feeds import Recording, is_ready, look
from tests.site.marks import let_go, marks
from tests.site.models import Write
from tests.support.cluster import is_alive, wait_for, wait_for_status
from tests.support.vendors import with_a_server

register = partial(actions.register, concurrency="allow")


def assert_all_kinds_of_work_are_done(server):
    server.answers["/alive"] = "ok"
    pulled = Pull.objects.filter(status="succeeded").count()
    task = async_task("tests.site.tasks.double", 1)
    Recording.pull("/alive")
    wait_for_status(register(name="alive", action=quiet).execute(), "completed")
    wait_for(
        lambda: Success.objects.filter(pk=task).exists() and Pull.objects.filter(status="succeeded").count() > pulled
    )


def family(cluster):
    return [child.pid for child in psutil.Process(cluster.pid).children(recursive=True)]


def test_killing_any_child_of_an_idle_cluster_does_not_wedge_it(start_cluster, server):
    cluster = start_cluster(q={"retry": 3, "timeout": 2}).wait_until_up()
    for victims in (lambda: cluster.workers, lambda: [cluster.monitor], lambda: [cluster.dispatcher]):
        for pid in (killed := victims()):
            os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not any(map(is_alive, killed)))
        assert_all_kinds_of_work_are_done(server)
    assert cluster.stop() == 0


def test_killing_the_dispatcher_or_the_monitor_leaves_running_work_alone(start_cluster):
    execution = register(parameters={"hold": "on"}).execute()
    cluster = start_cluster()
    wait_for(lambda: marks("ran"))
    for pid in (cluster.dispatcher, cluster.monitor):
        os.kill(pid, signal.SIGKILL)
    wait_for_status(register(name="after", action=quiet).execute(), "completed")
    let_go("on")
    assert wait_for_status(execution, "completed").attempt == 1


def test_a_killed_sentinel_takes_the_cluster_down_and_its_successor_needs_no_lease(start_cluster):
    execution = register(action=hang, parameters={"how": "children"}).execute()
    cluster = start_cluster(paceline={"LEASE": 600})
    wait_for(lambda: marks("hanging"))
    pids = family(cluster) + marks("children")[0].pids

    os.kill(cluster.sentinel, signal.SIGKILL)

    assert cluster.process.wait(30) != 0
    wait_for(lambda: not any(map(is_alive, pids)))
    start_cluster(paceline={"LEASE": 600})
    wait_for_status(execution, "lost")


def test_a_killed_main_process_leaves_a_cluster_that_finishes_its_work_and_stops(start_cluster):
    execution = register(parameters={"hold": "on"}).execute()
    cluster = start_cluster()
    wait_for(lambda: marks("ran"))
    pids = family(cluster)

    cluster.process.kill()
    wait_for(lambda: cluster.lines("cluster.stopping"))
    let_go("on")

    wait_for(lambda: not any(map(is_alive, pids)))
    assert wait_for_status(execution, "completed")


def test_sigterm_to_the_group_lets_work_end_while_the_cluster_goes_on_beating_and_cancelling(start_cluster):
    finishing, cancelled = (register(parameters={"hold": name}).execute() for name in ("finish", "never"))
    async_task("tests.site.tasks.held", "finish")
    cluster = start_cluster(q={"workers": 7}, paceline={"LEASE": 2})
    wait_for(lambda: len(marks("ran")) == 2 and marks("task held"))

    cluster.signal_group(signal.SIGTERM)

    beat = wait_for(lambda: Cluster.objects.filter(stopping=True).first()).beat_at
    wait_for(lambda: Cluster.objects.get().beat_at > beat)
    late = register(action=quiet).execute()
    cancelled.cancel()
    wait_for_status(cancelled, "cancelled")
    let_go("finish")
    assert cluster.process.wait(30) == 0
    assert [Execution.objects.get(pk=each.pk).status for each in (finishing, late)] == ["completed", "queued"]
    assert Success.objects.count() == 1


def test_neither_long_actions_nor_a_backlog_of_site_tasks_stop_the_clock_or_take_reserved_workers(
    start_cluster, server
):
    server.answers["/a"] = "ok"
    for _ in range(8):
        register(parameters={"hold": "crowd"}).execute()
    for _ in range(60):
        async_task("tests.site.tasks.held", "crowd")
    start_cluster()
    wait_for(lambda: len(marks("ran")) + len(marks("task held")) == 6 - reserved_workers())

    Recording.schedule("k", "/a", every=0.1, times=3)
    ticking = register(name="ticking", action=quiet, trigger=IntervalTrigger(0.1))
    wait_for_status(Poll(look, name="p").until_true(is_ready).static_delay(1).execute(), "succeeded")
    wait_for(lambda: Write.objects.exists() and ticking.executions.count() > 2)
    assert len(marks("ran")) + len(marks("task held")) == 6 - reserved_workers()

    let_go("crowd")
    wait_for(lambda: Success.objects.count() == 60 and len(marks("ran")) == 8)


def test_with_the_fewest_workers_endless_actions_and_the_sites_tasks_take_turns(start_cluster, server):
    register(trigger=IntervalTrigger(0.01, catch_up=0), name="busy", action=quiet)
    start_cluster(q={"workers": 4})
    for _ in range(2):
        assert_all_kinds_of_work_are_done(server)


def test_a_site_task_past_its_timeout_costs_only_its_worker(start_cluster, server):
    async_task("tests.site.tasks.held", "never", timeout=1, ack_failure=True)
    start_cluster()
    pid = wait_for(lambda: marks("task held"))[0].pid
    wait_for(lambda: not is_alive(pid))
    assert_all_kinds_of_work_are_done(server)


@pytest.mark.parametrize(("q", "paceline"), [({"recycle": 1}, {"SHIFT": 0.2}), ({"max_rss": 1}, {})])
def test_workers_are_still_recycled(start_cluster, q, paceline):
    register(trigger=IntervalTrigger(0.1), retry=Retry())
    start_cluster(q=q, paceline=paceline)
    first = wait_for(lambda: marks("ran"))[0].pid
    wait_for(lambda: not is_alive(first))
    runs = len(marks("ran"))
    wait_for(lambda: len(marks("ran")) > runs)
    assert not Execution.objects.filter(status__in=Execution.BAD).exists()


@with_a_server
def test_the_dispatcher_keeps_its_connections_whatever_conn_max_age_is(start_cluster):
    cluster = start_cluster(database={"CONN_MAX_AGE": 0})
    wait_for(lambda: marks("cluster started"))

    def ports_after_a_beat():
        beat = cluster.row().beat_at
        wait_for(lambda: cluster.row().beat_at > beat)
        return {each.laddr for each in psutil.Process(cluster.dispatcher).net_connections()}

    assert ports_after_a_beat() == ports_after_a_beat() != set()


def test_a_cluster_started_receiver_that_hangs_is_stopped(start_cluster):
    cluster = start_cluster(env={"TEST_FLAVOURS": "stuck-start"}, paceline={"HANDLER_TIMEOUT": 4, "STOP_GRACE": 60})
    wait_for(lambda: cluster.lines("hook.failed"))
    assert cluster.stop() == 0
    assert len(marks("cluster started")) == 1


def test_a_second_ctrl_c_does_not_wait_for_running_work(start_cluster):
    register(parameters={"hold": "never"}).execute()
    cluster = start_cluster(paceline={"LEASE": 6})
    wait_for(lambda: marks("ran"))
    pids = family(cluster)

    cluster.signal_group(signal.SIGINT)
    beat = wait_for(lambda: Cluster.objects.filter(stopping=True).first()).beat_at
    wait_for(lambda: Cluster.objects.get().beat_at > beat + timedelta(seconds=2))
    cluster.signal_group(signal.SIGINT)

    assert cluster.process.wait(30) == 1
    wait_for(lambda: not any(map(is_alive, pids)))
    assert "was stopped without waiting" in cluster.log.read_text()


def test_an_action_can_use_multiprocessing(start_cluster):
    execution = register(action=fan_out).execute()
    start_cluster()
    assert wait_for_status(execution, "completed", "failed").result == [1, 2]
