"""Actions in real clusters: stopping them, losing their workers, and several clusters at once."""

import os
import signal
from datetime import timedelta
from itertools import pairwise

import pytest
from django.core.management import call_command
from django.db import connection, transaction
from django.utils import timezone

from scheduled_actions import IntervalTrigger, OnceTrigger, Retry
from scheduled_actions.models import ActionInstance, Cluster, Execution, Job, MissingCode
from tests.site.actions import Deadly, Heard, hang, quiet, register, wait_async
from tests.site.marks import let_go, marks
from tests.support.cluster import is_alive, wait_for, wait_for_status
from tests.support.vendors import needs_row_locks

MANY = {"workers": 9}
WAYS = [(hang, {"how": how}) for how in ("loop", "sleep", "deaf", "c", "query", "children")] + [
    (wait_async, {"seconds": 1000})
]


def heard(event):
    return [each for each in marks("heard") if each.event == event]


def queries_running():
    query = {
        "postgresql": "SELECT count(*) FROM pg_stat_activity"
        " WHERE wait_event = 'PgSleep' AND datname = current_database()",
        "mysql": "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep' AND db = DATABASE()",
    }.get(connection.vendor, "SELECT 0")
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]


@pytest.mark.parametrize(("timeout", "status", "event"), [(5, "timed_out", "error"), (None, "cancelled", "cancel")])
def test_every_kind_of_stuck_code_is_really_stopped(start_cluster, timeout, status, event):
    retry = None if timeout else Retry(delay=0)
    executions = [
        register(
            name=str(index), action=code, parameters=parameters, timeout=timeout, listener=Heard, retry=retry
        ).execute()
        for index, (code, parameters) in enumerate(WAYS)
    ]
    start_cluster(q={"workers": 11}, paceline={"STOP_GRACE": 1.5})
    wait_for(lambda: len(marks("hanging")) == len(WAYS))
    if not timeout:
        assert Execution.objects.cancel() == len(WAYS)

    for execution in executions:
        assert wait_for_status(execution, *set(Execution.Status) - set(Execution.LIVE)).status == status
    assert not [pid for pid in marks("children")[0].pids if is_alive(pid)]
    wait_for(lambda: not [each for each in marks("hanging") if is_alive(each.pid)] and not queries_running())
    wait_for(lambda: len(heard(event)) == len(WAYS))
    assert len(marks("hanging")) == len(WAYS)


def test_an_action_that_kills_its_worker_is_lost_and_tried_only_as_its_retry_allows(start_cluster):
    once = register(action=hang, parameters={"how": "die"}, listener=Heard).execute()
    thrice = register(name="again", action=hang, parameters={"how": "die"}, retry=Retry(times=2, delay=0)).execute()
    start_cluster()
    assert (wait_for_status(once, "lost").attempt, wait_for_status(thrice, "lost").attempt) == (1, 3)
    assert len(marks("hanging")) == 4
    assert [(each.status, each.error) for each in wait_for(lambda: heard("error"))] == [("lost", "WorkerLost")]


def test_a_listener_is_told_although_the_one_before_it_kills_every_worker(start_cluster):
    register(parameters={"fail": 1}, listener=[Deadly, Heard]).execute()
    start_cluster()
    wait_for(lambda: marks("deadly") and not Job.objects.exists())
    assert [(each.status, each.error) for each in heard("error")] == [("failed", "ExecutionFailed")]
    assert len(marks("ran")) == 1


def test_runs_with_different_parameters_take_turns_over_two_clusters(start_cluster):
    for cluster in [start_cluster(), start_cluster()]:
        cluster.wait_until_up()
    instance = register()
    wait_for_status([instance.execute(parameters={"user": user}) for user in range(30)][-1], "completed")
    wait_for(lambda: not Job.objects.exists())
    runs = list(instance.executions.filter(status="completed").order_by("started_at"))
    assert len(runs) == 30
    assert all(first.ended_at <= second.started_at for first, second in pairwise(runs))


def test_a_long_action_outlasts_django_q2s_timeout_and_its_shift_and_shows_its_progress(start_cluster):
    execution = register(parameters={"hold": "long"}).execute()
    start_cluster(q={"timeout": 1, "retry": 2}, paceline={"SHIFT": 0.5})
    wait_for(lambda: Execution.objects.filter(progress_done=3, log__contains="holding", status="running").exists())
    wait_for(lambda: Cluster.objects.get().beat_at - Execution.objects.get().started_at > timedelta(seconds=4.5))
    let_go("long")
    wait_for_status(execution, "completed")
    assert len(marks("ran")) == 1


def test_concurrency_holds_against_a_run_that_is_running(start_cluster):
    instances = [
        register(name=mode, concurrency=mode, parameters={"hold": "all"}) for mode in ("reject", "allow", "replace")
    ]
    firsts = [instance.execute() for instance in instances]
    start_cluster(q=MANY)
    wait_for(lambda: len(marks("ran")) == 3)

    with transaction.atomic():
        rejected, allowed, replacing = [instance.execute() for instance in instances]

    wait_for_status(rejected, "skipped")
    wait_for_status(allowed, "running")
    wait_for_status(replacing, "running")
    assert [wait_for_status(first, "running", "cancelled").status for first in firsts] == [
        "running",
        "running",
        "cancelled",
    ]
    assert firsts[2].ended_at <= replacing.started_at


def test_four_clusters_fire_each_due_trigger_once(start_cluster):
    clusters = [start_cluster(q={"workers": 4}) for _ in range(4)]
    for cluster in clusters:
        cluster.wait_until_up()
    with transaction.atomic():
        for number in range(200):
            register(name=str(number), action=quiet, concurrency="allow", trigger=IntervalTrigger(3600))
    wait_for(lambda: Execution.objects.filter(status="completed").count() >= 200)
    assert [cluster.stop() for cluster in clusters] == [0] * 4
    assert Execution.objects.count() == Execution.objects.values("instance").distinct().count() == 200


@needs_row_locks
def test_an_open_transaction_of_the_sites_holds_up_only_the_rows_that_it_touches(start_cluster):
    start_cluster().wait_until_up()
    soon = timezone.now() + timedelta(seconds=1)
    touched = register(name="touched", trigger=OnceTrigger(soon))
    other = register(name="other", trigger=OnceTrigger(soon))
    with transaction.atomic():
        register(name="touched", trigger=OnceTrigger(soon), parameters={"edited": True}).execute()
        wait_for(lambda: other.executions.filter(status="completed").exists())
    wait_for(lambda: touched.executions.count() == 2 and not touched.executions.live().exists())


def test_a_worker_suspended_past_its_lease_is_replaced_and_callbacks_fire_once(start_cluster):
    execution = register(parameters={"hold": "never"}, listener=Heard).execute()
    start_cluster(paceline={"LEASE": 2})
    pid = wait_for(lambda: marks("ran"))[0].pid
    wait_for(lambda: Execution.objects.get().log)  # With no write under way, it holds no lock as it stops.
    os.kill(pid, signal.SIGSTOP)
    wait_for_status(execution, "lost")
    assert not is_alive(pid)
    assert len(wait_for(lambda: heard("error"))) == 1


def test_a_cluster_that_comes_back_after_its_lease_has_its_result_refused(start_cluster):
    execution = register(parameters={"hold": "late"}, listener=Heard).execute()
    frozen = start_cluster(paceline={"LEASE": 2})
    wait_for(lambda: Execution.objects.get().log)
    frozen.suspend()
    other = start_cluster(paceline={"LEASE": 2})
    wait_for_status(execution, "lost")
    wait_for(lambda: heard("error"))

    let_go("late")
    frozen.signal_group(signal.SIGCONT)

    wait_for(lambda: frozen.lines("execution.refused"))
    frozen.wait_until_up()
    assert other.lines("cluster.lost")
    assert (wait_for_status(execution, "lost").result, len(heard("error")), heard("complete")) == (None, 1, [])


def test_a_command_runs_in_a_child_with_its_output_and_exit_code_kept(start_cluster):
    cluster = start_cluster(env={"TEST_FLAVOURS": "commands"})
    wait_for(lambda: marks("cluster started"))
    greet, fail, cancelled = (ActionInstance.objects.get(name=name).execute() for name in ("greet", "fail", "wait"))

    assert wait_for_status(greet, "completed").result == {"exit_code": 0, "output": "héllo; echo $HOME\n"}
    assert wait_for_status(fail, "failed").result == {"exit_code": 3, "output": "sorry\n"}
    wait_for(lambda: len(marks("said")) == 3)
    cancelled.cancel()
    wait_for_status(cancelled, "cancelled")
    assert not [each for each in marks("said") if is_alive(each.pid)]

    graceful = cancelled.instance.execute()
    wait_for(lambda: len(marks("said")) == 4)
    cluster.signal_group(signal.SIGTERM)
    wait_for(lambda: cluster.lines("cluster.stopping"))
    let_go("command")
    assert wait_for_status(graceful, "completed", "failed").result["exit_code"] == 0


def test_an_old_cluster_leaves_new_work_alone_and_a_declared_schedule_follows_its_code(start_cluster):
    def declared():
        return ActionInstance.objects.get(name="declared")

    newer = [start_cluster(env={"TEST_FLAVOURS": "declared"}) for _ in range(2)]
    wait_for(lambda: len(marks("cluster started")) == 2 and marks("declared ran"))
    old = start_cluster()
    wait_for(lambda: len(marks("cluster started")) == 3)
    ran = len(marks("declared ran"))
    wait_for(lambda: len(marks("declared ran")) > ran + 2)
    assert not declared().retired

    assert [cluster.stop() for cluster in newer] == [0, 0]
    wait_for(lambda: declared().retired)
    waiting = declared().executions.live().first() or declared().execute()
    wait_for(lambda: Job.objects.stranded().exists())
    assert MissingCode.objects.filter(cluster=old.row().pk).exists()
    assert wait_for_status(waiting, "queued").started_at is None

    start_cluster(env={"TEST_FLAVOURS": "declared"})
    wait_for_status(waiting, "completed")
    wait_for(lambda: declared().executions.filter(pk__gt=waiting.pk, status="completed").exists())
    assert not declared().executions.filter(status__in=Execution.BAD).exists()


def test_qcluster_refuses_a_name_that_django_q2_would_ignore():
    with pytest.raises(Exception, match="Q_CLUSTER_NAME=heavy"):
        call_command("qcluster", "--name", "heavy")
