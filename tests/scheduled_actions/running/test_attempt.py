import sys
from datetime import date
from decimal import Decimal

import pytest

from scheduled_actions import Retry
from scheduled_actions.engine import queue
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.engine.execution.lanes import DISCARD_AT_CRASHES
from scheduled_actions.models import ActionInstance, Job
from scheduled_actions.running.lane import start
from scheduled_actions.testing import drain
from tests.scheduled_actions.helpers import heard, run, statuses, subjects
from tests.site.actions import Heard, hang, quiet, register, wait_async
from tests.site.marks import marks
from tests.site.models import Write
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(("code", "parameters"), [(hang, {"how": "loop"}), (wait_async, {"seconds": 1000})])
def test_a_timeout_holds_under_drain_too(code, parameters):
    register(action=code, parameters=parameters, timeout=0.2, listener=Heard).execute()
    drain()
    assert heard()[-1] == ("error", "timed_out")


def test_a_claim_whose_answer_never_came_leaves_no_sign_of_a_start():
    execution = register(action=quiet, concurrency="allow").execute()
    (job,) = BareShift("actions").claim(1)
    start(job)
    queue.release_claim(job.claim)
    execution.refresh_from_db()
    assert (execution.status, execution.started_at, execution.attempt) == ("queued", None, 0)


def test_an_async_action_uses_the_orm():
    execution = register(action=wait_async, parameters={"seconds": 0}).execute()
    drain()
    execution.refresh_from_db()
    assert (execution.result, Write.objects.count()) == ("awake", 1)


def test_a_queued_execution_that_is_cancelled_never_starts_and_an_ended_one_does_not_change():
    instance = register(listener=Heard)
    cancelled = instance.execute()
    assert cancelled.cancel()
    assert cancelled.status == "cancelled"
    done = instance.execute()
    drain()
    assert not done.cancel()
    assert not cancelled.cancel()
    assert statuses() == ["cancelled", "completed"]
    assert len(marks("ran")) == 1


def test_an_action_can_see_that_it_was_cancelled_and_is_not_retried():
    def cancel_itself(context):
        assert not context.cancelled
        context.execution.cancel()
        assert context.cancelled
        raise RuntimeError

    assert run(cancel_itself, retry=Retry(delay=0), listener=Heard).status == "cancelled"
    assert heard() == [("start", None), ("cancel", None)]


def test_exiting_with_zero_is_completing():
    assert run(lambda context: sys.exit(0)).status == "completed"


def test_a_job_that_cannot_even_be_recorded_is_given_up_on_by_the_dispatcher():
    execution = register(owners=["ops@example.com"], listener=Heard).execute()
    Job.objects.update(state=Job.State.RUNNING, wake_at=None, crashes=DISCARD_AT_CRASHES - 1)
    rescue(Job.objects.running())
    drain()
    execution.refresh_from_db()
    assert (execution.status, subjects()) == ("lost", ["note is failing"])
    assert heard() == [("error", "lost")]


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def loop():
    looped = []
    looped.append(looped)
    return looped


@pytest.mark.parametrize(
    ("result", "stored"),
    [
        (
            {"price": Decimal("1.10"), "on": date(2027, 1, 2), "ids": {7}},
            {"price": "1.10", "on": "2027-01-02", "ids": [7]},
        ),
        ({1: float("nan"), "a\0": "b\ud800"}, {"1": "NaN", "a\ufffd": "b\ufffd"}),
        (loop(), "[[...]]"),
        (Unprintable(), "<Unprintable>"),
        (b"\xff", r"b'\xff'"),
    ],
    ids=range(5),
)
def test_whatever_an_action_returns_is_kept_readably(result, stored):
    execution = run(lambda context: result)
    assert (execution.status, execution.result) == ("completed", stored)


def test_a_huge_result_is_cut():
    execution = run(lambda context: "x" * 5_000_000)
    assert "characters cut" in execution.result
    assert len(execution.result) < 40_000


@pytest.mark.parametrize("error", [ValueError("a\0b\ud800" * 500_000), Unprintable(), SystemExit(3)], ids=range(3))
def test_whatever_an_action_raises_is_kept_readably(error):
    def fail(context):
        raise error

    execution = run(fail)
    assert execution.status == "failed"
    assert type(error).__name__ in execution.error
    assert len(execution.error) < 40_000


def test_an_action_is_given_its_rows_and_the_time_at_which_it_fell_due():
    execution = run(lambda context: [context.instance.pk, context.execution.pk, context.scheduled_for.timestamp()])
    assert execution.result == [execution.instance_id, execution.pk, execution.scheduled_for.timestamp()]


def test_a_retry_follows_an_instance_that_moved_to_new_code_during_the_try():
    def move_and_fail(context):
        register(action=quiet, retry=Retry(delay=0))
        raise RuntimeError

    execution = run(move_and_fail, retry=Retry(delay=0))
    assert (execution.status, execution.attempt, execution.action) == ("completed", 2, "tests.site.actions.quiet")


@pytest.mark.parametrize(("before", "after"), [("running", "lost"), ("queued", "completed")])
def test_a_run_whose_cluster_died_in_a_deploy_ends_although_its_code_is_gone(before, after):
    instance = register()
    ActionInstance.objects.update(action="tests.site.actions.Gone")
    instance.execute()
    Job.objects.update(state=Job.State.RUNNING, wake_at=None)
    instance.executions.update(status=before)
    register(action=quiet)

    rescue(Job.objects.running())
    drain()
    assert statuses() == [after]
