"""Batches of tasks and executions, and the life of a batch."""

from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import workflows
from scheduled_actions import Concurrency, batch, signals, task
from scheduled_actions.batches import joining, summing
from scheduled_actions.engine import bulk, claiming, lanes, queue
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.models import Batch, BatchLink, BatchTally, Execution, FailedMember, Job
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import behaviour, scripted
from tests.site import batched
from tests.site.actions import register
from tests.site.batched import Nightly, branch, report, reports, state
from tests.site.marks import marks
from tests.site.models import Write
from tests.site.queued import add, flaky, overrun
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


@task
def report_as_a_task(batch):
    Batch.objects.filter(pk=batch.pk).update(name="reported")


def test_then_may_be_a_task_and_is_called_as_a_function():
    with batch("nightly", then=report_as_a_task):
        add.enqueue(1)
    drain()
    assert (Batch.objects.get().name, Execution.objects.count()) == ("reported", 1)


def test_it_counts_members_and_what_they_ask_for_and_calls_then_once():
    with batch("nightly", then=report) as nightly:
        branch.enqueue(["ok", ["fail", "ok"]])
        failing = branch.enqueue("fail")
        branch.enqueue("ok").cancel()
    add.using(delay="1d").enqueue(1)
    assert state(nightly) == ("running", {"pending": 2, "cancelled": 1})

    advance("1h", raise_errors=False)
    assert state(nightly) == ("completed", {"succeeded": 4, "failed": 2, "cancelled": 1})
    assert Write.objects.get().value == nightly.counts | {"status": "completed"}
    first = nightly.failures[0]
    assert (first.ref, first.error) == (failing.job_ref, "RuntimeError: It was told to.")
    assert (Job.objects.count(), BatchTally.objects.count(), nightly.cancel()) == (1, 0, False)


def test_a_member_is_pending_through_its_delay_and_retries():
    with batch("nightly", then=report) as nightly:
        flaky.using(delay=60).enqueue("a", failures=1)
    advance(61, raise_errors=False)
    assert (state(nightly), reports()) == (("running", {"pending": 1}), [])
    advance(20)
    assert (state(nightly), reports()) == (("completed", {"succeeded": 1}), ["nightly"])


def test_an_empty_one_completes_at_once():
    with batch("plain") as plain, batch("called", then=report) as called:
        add.enqueue_many([])
    assert (plain.status, called.status) == ("completed", "completed")
    drain()
    assert reports() == ["called"]


def test_the_block_is_one_transaction_and_a_savepoint_takes_its_members_with_it():
    with suppress(KeyError), batch("undone"):
        add.enqueue(1)
        raise KeyError
    assert not any(model.objects.exists() for model in (Batch, BatchTally, Job, Execution))

    with batch("nightly") as nightly:
        add.enqueue(1)
        with suppress(KeyError), transaction.atomic():
            add.enqueue(2)
            raise KeyError
    drain()
    assert state(nightly) == ("completed", {"succeeded": 1})


def test_it_does_not_complete_while_its_block_is_open():
    add.enqueue(1)
    branch.enqueue(["ok"])
    with batch("nightly", then=report) as nightly:
        add.enqueue(2)
        drain()
        add.enqueue(3)
    assert (state(nightly), reports()) == (("running", {"pending": 1, "succeeded": 1}), [])


def test_joining_and_ending_only_append():
    with batch("nightly"), CaptureQueriesContext(connection) as joined:
        add.enqueue(1)
    assert {query["sql"].split()[0] for query in joined} <= {"INSERT", "WITH", "SELECT"}
    assert not any('scheduled_actions_batch"' in query["sql"].replace("`", '"') for query in joined)

    jobs = claiming.claim(claiming.Claimant("tasks", 1, 1, 1), 1)
    with CaptureQueriesContext(connection) as ended:
        queue.finish(jobs)
    assert not any('scheduled_actions_batch"' in query["sql"].replace("`", '"') for query in ended)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": ""}, "name"),
        ({"then": lambda batch: None}, "module-level"),
        ({"then": reports}, "cannot be called so"),
        ({"timeout": 0}, "timeout"),
        ({"timeout": "soon"}, "timeout"),
    ],
)
def test_a_bad_argument_is_refused_at_the_call(options, cause):
    with pytest.raises(ValueError, match=cause):
        batch(**{"name": "nightly"} | options)


def test_timed_out_and_lost_members_fail_and_skipped_ones_are_cancelled():
    with batch("nightly") as nightly:
        hopeless = add.enqueue(0)
        overrun.enqueue()
        for _ in range(2):
            add.using(key="k", concurrency=Concurrency.REJECT).enqueue(1)
    jobs = Job.objects.filter(ref=hopeless.job_ref)
    jobs.update(state=Job.State.RUNNING, crashes=lanes.DISCARD_AT_CRASHES)
    rescue(jobs)
    drain(raise_errors=False)
    assert state(nightly) == ("completed", {"succeeded": 1, "failed": 2, "cancelled": 1})


@pytest.mark.django_db(transaction=True)
def test_executions_join_and_one_that_a_member_asks_for_may_be_skipped():
    instance = register(action=scripted)
    behaviour["run"] = lambda context: instance.execute().pk
    with batch("nightly") as nightly:
        instance.execute()
    drain()
    assert sorted(Execution.objects.values_list("status", flat=True)) == ["completed", "skipped"]
    assert state(nightly) == ("completed", {"succeeded": 1, "cancelled": 1})


def test_awaitable_calls_join():
    with batch("nightly") as nightly:
        async_to_sync(batched.branch_later.aenqueue)("ok")
    drain()
    assert state(nightly) == ("completed", {"succeeded": 2})


def test_the_work_of_then_of_listeners_and_of_units_does_not_join():
    def listener(context, **_):
        signals.execution_completed.disconnect(listener)
        branch.enqueue("fail")

    signals.execution_completed.connect(listener)
    with batch("nightly", then=batched.report_and_ask) as nightly:
        add.enqueue(1)
        workflows.start(Nightly(["fail"]))
    drain(raise_errors=False)
    assert (len(marks("ran")), state(nightly)) == (3, ("completed", {"succeeded": 1}))


def test_a_then_that_fails_writes_nothing_and_can_be_retried():
    with batch("nightly", then=batched.report_at_the_second_try) as nightly:
        add.enqueue(1)
    with pytest.raises(RuntimeError, match="mail server"):
        drain()
    assert (state(nightly)[0], reports(), "mail server" in nightly.error) == ("completed", [], True)

    assert (nightly.retry(), nightly.retry()) == (True, False)
    drain()
    assert (state(nightly)[0], reports(), nightly.error, nightly.retry()) == ("completed", ["nightly"], "", False)


def test_cancelling_ends_its_members_and_skips_then():
    other = add.using(delay=60).enqueue(0)
    with batch("nightly", then=report) as nightly:
        add.enqueue(1)
        add.using(delay=60).enqueue_many([(2,), (3,)])
    drain()
    assert (nightly.cancel(), nightly.cancel()) == (True, False)
    assert (nightly.status, nightly.pending, nightly.cancelled) == ("cancelled", 0, 2)
    advance(60)
    assert (state(nightly), reports()) == (("cancelled", {"succeeded": 1, "cancelled": 2}), [])
    assert (other.wait(), Job.objects.count()) == (0, 0)


def test_one_whose_then_is_gone_waits_for_that_code_until_it_is_cancelled():
    with batch("nightly", then=report) as nightly:
        add.enqueue(1)
    Batch.objects.update(then="tests.site.batched.gone")
    drain()
    assert state(nightly) == ("running", {"succeeded": 1})
    nightly.cancel()
    drain()
    assert (state(nightly)[0], bool(nightly.ended_at), Job.objects.count()) == ("cancelled", True, 0)


@pytest.mark.usefixtures("still_clock")
def test_what_the_last_members_commit_hook_asks_for_comes_before_then():
    with batch("nightly", then=report) as nightly:
        add.enqueue(1)
    queue.finish(claiming.claim(claiming.Claimant("tasks", 1, 1, 1), 1))
    summing.timer.fire()
    lanes.named("batches").take(shift := BareShift("batches"), *shift.claim(1))
    with joining.acting_as(joining.Asker(frozenset([nightly.pk]))):
        add.using(delay=60).enqueue(2)
    advance(59)
    assert reports() == []
    advance(1)
    assert (state(nightly), reports()) == (("completed", {"succeeded": 2}), ["nightly"])


def test_cancelling_inside_the_block_takes_what_follows_too():
    with batch("nightly", then=report) as nightly:
        nightly.cancel()
        branch.enqueue("ok")
    drain()
    assert (state(nightly), marks("ran"), reports()) == (("cancelled", {"cancelled": 1}), [], [])


def test_what_a_running_member_asks_for_after_a_cancel_never_runs():
    with batch("nightly") as nightly:
        batched.cancel_then_ask.enqueue()
    drain()
    assert (state(nightly), marks("ran"), Job.objects.count()) == (("cancelled", {"cancelled": 2}), [], 0)


def test_at_its_timeout_the_rest_is_cancelled_even_if_its_code_is_gone_and_then_runs(monkeypatch):
    monkeypatch.setattr("scheduled_actions.batches.stopping.AT_ONCE", 2)
    with batch("nightly", then=report, timeout="6h") as nightly:
        add.enqueue(1)
        add.using(delay="1d").enqueue_many([(number,) for number in range(4)])
        gone = add.enqueue(2)
    Job.objects.filter(ref=gone.job_ref).update(code="task:tests.site.queued.gone")
    advance(6 * 3600 - 5)
    assert state(nightly) == ("running", {"pending": 5, "succeeded": 1})
    advance(5)
    assert (state(nightly), reports()) == (("completed", {"succeeded": 1, "cancelled": 5}), ["nightly"])
    assert nightly.timed_out


def test_members_of_a_nested_block_are_in_both_batches():
    with batch("outer", then=report) as outer:
        add.using(delay=60).enqueue(1)
        with batch("inner", then=report) as inner:
            branch.enqueue(["ok", "fail"])
        batched.open_another.enqueue()
    advance(60, raise_errors=False)
    assert state(inner) == ("completed", {"succeeded": 2, "failed": 1})
    assert state(outer) == ("completed", {"succeeded": 5, "failed": 1})
    assert (reports(), inner.failures.count(), outer.failures.count()) == (["inner", "inner", "outer"], 1, 1)


@pytest.mark.parametrize(("cancelled", "left"), [("outer", 0), ("inner", 1)])
def test_cancelling_either_of_two_nested_batches_cancels_what_they_share(cancelled, left):
    with batch("outer") as outer:
        add.enqueue(1)
        with batch("inner"):
            add.enqueue(2)
    Batch.objects.get(name=cancelled).cancel()
    drain()
    outer.refresh_from_db()
    assert (outer.succeeded, outer.cancelled, Job.objects.count()) == (left, 2 - left, 0)


def test_members_that_an_older_version_ended_do_not_hold_it_up_for_ever():
    with batch("nightly", then=report) as nightly:
        unreported = add.enqueue(1)
        add.enqueue(2)
    bulk.delete(Job.objects.filter(ref=unreported.job_ref))
    advance("5m")
    assert (state(nightly), reports()) == (("completed", {"succeeded": 1, "failed": 1}), ["nightly"])
    assert "0.1.0" in nightly.failures.get().error


@pytest.mark.parametrize("plan", [[], ["ok", "fail"]])
def test_a_unit_waits_for_a_batch_and_gets_its_counts(plan):
    workflows.start(Nightly(plan))
    drain(raise_errors=False)
    written, count = Write.objects.get(), len(plan) // 2
    assert (written.name, written.value) == (
        "done",
        {"pending": 0, "succeeded": count, "failed": count, "cancelled": 0},
    )


def test_a_unit_hears_that_its_batch_was_cancelled(monkeypatch):
    monkeypatch.setattr(batched, "branch", branch.using(delay="1d"))
    workflows.start(Nightly(["ok"]))
    drain()
    Batch.objects.cancel()
    drain()
    assert (reports(), Write.objects.get().value["cancelled"]) == (["failed"], 1)


def test_old_batches_are_pruned_with_all_that_they_stored():
    with batch("outer"), batch("inner"):
        branch.enqueue("fail")
    with batch("going") as going:
        branch.enqueue("fail")
        add.using(delay="60d").enqueue(1)
    advance("31d", raise_errors=False)
    assert (list(Batch.objects.all()), BatchLink.objects.count()) == ([going], 0)
    assert [each.batch_id for each in FailedMember.objects.all()] == [going.pk]
