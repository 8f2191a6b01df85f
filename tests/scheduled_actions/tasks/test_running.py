import pytest
from django.core import mail
from django.core.management import call_command
from django.db.models import F

from scheduled_actions import Action, Concurrency, ExecutionFailed, Retry, queue, signals, task
from scheduled_actions.engine import StopReason, claiming
from scheduled_actions.engine.cluster.rescue import rescue, rescue_from_lost_cluster
from scheduled_actions.models import Execution, Job
from scheduled_actions.monitoring.health import Report
from scheduled_actions.store import store
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import statuses
from tests.site.actions import register
from tests.site.queued import add, began, flaky, note, overrun, rationed
from tests.support.signals import connected

pytestmark = pytest.mark.django_db


def claim_and_start(task, limit=1):
    return store.claim_tasks(None, limit, [f"task:{task.path}"], claiming.Claimant("tasks", 1, 1, claiming.new_token()))


def test_tasks_run_by_priority_then_arrival_and_none_is_skipped():
    note.enqueue_many([("a",), ("a",)])
    note.using(priority=-1, queue="fast").enqueue("urgent")
    note.using(delay="1m").enqueue("later")
    drain()
    assert began() == ["urgent", "a", "a"]
    advance(60)
    assert statuses() == ["completed"] * 4


def test_a_rule_retries_the_errors_that_it_names_and_by_default_nothing_is_retried():
    recovers, fails, broken = flaky.enqueue("a", failures=2), flaky.enqueue("b", failures=3), add.enqueue("text")
    advance(30, raise_errors=False)
    assert recovers.wait() is None
    with pytest.raises(ExecutionFailed, match=r"ended as failed\. ConnectionError: b"):
        fails.wait()
    with pytest.raises(ExecutionFailed, match="TypeError"):
        broken.wait()
    assert (recovers.attempt, recovers.error, fails.attempt, broken.attempt) == (3, "", 3, 1)


def test_a_task_is_stopped_at_its_timeout():
    overrun.enqueue()
    drain()
    assert statuses() == ["timed_out"]


def test_wait_refuses_a_transaction_and_reports_a_cancel():
    execution = add.enqueue(1)
    with pytest.raises(RuntimeError, match="inside a transaction"):
        execution.wait(timeout=10)
    assert Execution.objects.cancel() == 1
    with pytest.raises(ExecutionFailed, match="ended as cancelled"):
        execution.wait()


@pytest.mark.parametrize(
    ("rule", "tries"), [(None, 4), (Retry(times=1, delay=0, when=KeyError), 2), (Retry(times=0), 1)]
)
def test_a_task_whose_worker_dies_runs_again_up_to_three_times_or_as_its_rule_says(rule, tries, monkeypatch):
    monkeypatch.setattr(add, "retry", rule)
    execution = add.enqueue(1)
    for _ in range(tries):
        queue("default").resume()
        (job,) = claim_and_start(add)
        rescue(Job.objects.running(), {job.id: StopReason.NONE})
        queue("default").pause()
        drain()
        advance(0)
    execution.refresh_from_db()
    assert (execution.status, execution.attempt, Job.objects.count()) == ("lost", tries, 0)


def test_a_death_costs_no_try_of_the_tasks_that_only_shared_the_claim():
    add.enqueue_many([(1,), (2,), (3,)])
    jobs = claim_and_start(add, 3)
    rescue(Job.objects.running(), {jobs[1].id: StopReason.NONE})
    assert statuses() == ["queued", "running", "queued"]
    drain()
    assert list(Execution.objects.order_by("pk").values_list("result", "attempt")) == [(1, 1), (2, 2), (3, 1)]


def test_all_that_a_lost_cluster_had_claimed_runs_again():
    add.enqueue(1), note.enqueue("claimed but not started")
    claim_and_start(add, 2)
    rescue_from_lost_cluster(Job.objects.running())
    drain()
    assert list(Execution.objects.order_by("pk").values_list("status", "attempt")) == [
        ("completed", 2),
        ("completed", 1),
    ]


def test_a_try_that_the_released_version_rescued_still_counts(monkeypatch):
    monkeypatch.setattr(add, "retry", Retry(times=0))
    add.enqueue(1)
    claim_and_start(add)
    Job.objects.update(state=Job.State.READY, claim=None, stop_reason=StopReason.CRASHED, crashes=F("crashes") + 1)
    drain()
    assert statuses() == ["lost"]


def test_receivers_that_were_written_for_actions_hear_of_tasks_and_nobody_is_mailed(settings):
    settings.ADMINS = ["ops@example.com"]
    heard = []

    def receiver(sender, context, **_):
        assert issubclass(sender, Action)
        names = {sender.dotted_path, context.instance.name, context.execution.instance.name}
        heard.append((*names, context.parameters["first"], context.execution.status))

    with connected(receiver, signals.execution_started, signals.execution_completed, signals.execution_failed):
        add.enqueue_many([(1,), ("text",)])
        drain(raise_errors=False)
    expected = [(1, "running"), (1, "completed"), ("text", "running"), ("text", "failed")]
    assert heard == [(add.path, *each) for each in expected]
    assert mail.outbox == []


@pytest.mark.usefixtures("still_clock")
def test_a_rate_holds_back_its_own_task_only_and_keeps_the_order():
    rationed.enqueue_many([(number,) for number in range(4)])
    rationed.using(queue="other", key="a").enqueue(4)
    note.enqueue("free")
    drain()
    assert began() == [0, 1, "free"]
    rationed.using(priority=-1).enqueue("urgent")
    advance(58)
    assert len(began()) == 3
    advance(4)
    assert began()[3:] == ["urgent", 2]
    advance(62)
    assert began()[5:] == [3, 4]
    assert set(Execution.objects.values_list("status", "attempt")) == {("completed", 1)}


def test_tasks_that_were_held_do_not_trickle_out_once_a_deploy_has_removed_their_rate(monkeypatch):
    rationed.enqueue_many([(number,) for number in range(30)])
    drain()
    monkeypatch.setattr(rationed, "limits", ())
    advance(66)
    assert began() == list(range(30))


@task
def take_any(**keywords):
    return keywords


def test_a_keyword_may_have_the_name_that_marks_a_stored_type():
    execution = take_any.enqueue(**{"$type": "Order"})
    drain()
    assert execution.wait() == {"$type": "Order"}


def test_a_paused_queue_holds_its_tasks_and_actions_until_it_is_resumed():
    queue("mail").pause()
    call_command("actions", "pause", " mail ")
    note.using(queue="mail").enqueue("held"), register(queue="mail").execute(), note.enqueue("free")
    advance(3600)
    assert (queue("mail").paused, statuses()) == (True, ["queued", "queued", "completed"])
    assert [problem.kind for problem in Report().problems] == ["no_cluster", "paused_queue"]
    call_command("actions", "resume", "mail")
    drain()
    assert (queue("mail").paused, statuses()) == (False, ["completed"] * 3)


def test_a_pause_stops_a_run_of_quick_actions():
    instance = register(concurrency=Concurrency.ALLOW)
    instance.execute(), instance.execute()
    with connected(lambda **_: queue("default").pause(), signals.execution_started):
        drain()
    assert statuses() == ["completed", "queued"]


def test_runs_of_an_instance_that_queues_take_turns_even_with_equal_parameters():
    instance = register(concurrency=Concurrency.QUEUE)
    live = []
    with connected(
        lambda **_: live.append(Job.objects.filter(state=Job.State.HELD).count()), signals.execution_started
    ):
        instance.execute(), instance.execute(), instance.execute()
        drain()
    assert (statuses(), live) == (["completed"] * 3, [2, 1, 0])
