"""Quick tasks that share a claim. `drain` claims one at a time, so these serve the lane themselves."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduled_actions import signals, task
from scheduled_actions.engine import lanes
from scheduled_actions.models import Execution, Job
from scheduled_actions.running.tasks import claimed, lane
from scheduled_actions.running.tasks.attempt import TaskAttempt
from scheduled_actions.testing import drain
from tests.scheduled_actions.helpers import statuses
from tests.site.queued import add, began, note
from tests.support.shifts import BareShift
from tests.support.signals import hearing

pytestmark = pytest.mark.django_db
seen = []


@task
def look():
    seen.append(statuses())


@task
def interfere(execution=None, **changes):
    Job.objects.filter(ref=f"execution:{execution}").update(**changes)


@pytest.fixture(autouse=True)
def _everything_is_quick(monkeypatch):
    for module, name in ((lanes, "LOOKAHEAD"), (lane, "QUICK"), (claimed, "SLOW")):
        monkeypatch.setattr(module, name, 1000)


def serve():
    lane.TaskLane().serve(BareShift("tasks"))


def test_quick_tasks_take_far_fewer_queries_than_there_are_tasks():
    add.enqueue_many([(number,) for number in range(300)])
    with CaptureQueriesContext(connection) as queries:
        serve()
    assert len(queries) < 100
    ends = Execution.objects.order_by("pk").values_list("status", "attempt", "result")
    assert list(ends) == [("completed", 1, number) for number in range(300)]


def test_a_task_not_known_to_be_quick_runs_with_those_before_it_recorded_and_those_behind_it_handed_back():
    add.enqueue_many([(1,), (2,)]), look.enqueue(), add.enqueue(3)
    serve()
    assert seen.pop() == ["completed", "completed", "running", "queued"]
    assert set(Execution.objects.values_list("status", "attempt")) == {("completed", 1)}


def test_a_further_try_shares_no_claim_since_another_death_of_the_cluster_would_count_against_all():
    *_, again, _ = look.enqueue_many([()] * 4)
    Job.objects.filter(ref=again.job_ref).update(tries=1)
    serve()
    assert seen[-2] == ["completed", "completed", "running", "queued"]
    assert Execution.objects.get(pk=again.pk).attempt == 2


def test_tasks_that_run_alone_are_claimed_one_at_a_time(monkeypatch):
    monkeypatch.setattr(lane, "QUICK", 0)
    monkeypatch.setattr(claimed, "_hand_back", lambda jobs: pytest.fail(f"{len(jobs)} were handed back."))
    add.enqueue_many([(number,) for number in range(5)])
    serve()
    assert statuses() == ["completed"] * 5


def test_a_failure_a_cancel_and_a_lost_claim_each_touch_only_their_own_task():
    _, cancelled, lost = interfere.enqueue_many([(), (), ()])
    interfere.enqueue(cancelled.pk, cancelled=True), interfere.enqueue(lost.pk, claim=1)
    interfere.enqueue(unknown=1), interfere.enqueue()
    serve()
    assert statuses() == ["completed", "cancelled", "running", "completed", "completed", "failed", "completed"]


def test_receivers_hear_of_a_cancel_that_came_while_the_end_was_waiting_to_be_recorded():
    _, cancelled = interfere.enqueue_many([(), ()])
    interfere.enqueue(cancelled.pk, cancelled=True)
    with hearing(signals.execution_cancelled) as heard:
        serve()
        drain()
    assert [each["context"].execution for each in heard] == [cancelled]


def test_an_end_that_was_saved_unawares_leaves_the_rest_of_its_claim_to_run_once(monkeypatch):
    record = TaskAttempt._record

    def record_and_miss_the_answer(attempt, again):
        record(attempt, again)
        return record(attempt, again)

    monkeypatch.setattr(TaskAttempt, "_record", record_and_miss_the_answer)
    note.enqueue_many([(label,) for label in "abcd"])
    with hearing(signals.execution_completed) as heard:
        serve()
        drain()
    assert (began(), len(heard)) == ([*"abcd"], 4)


def test_ends_that_are_recorded_together_pass_on_all_their_keys():
    for label in ("a1", "a2", "a3", "a4", "b1", "c1", "c2", "d1", "d2"):
        note.using(key=label[0]).enqueue(label)
    lanes.named("task-keys").serve(BareShift("task-keys"))
    serve()
    assert sorted(began(), key=lambda label: label[0]) == ["a1", "a2", "a3", "a4", "b1", "c1", "c2", "d1", "d2"]
