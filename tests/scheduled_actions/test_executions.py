import sys
from contextlib import nullcontext
from datetime import date
from decimal import Decimal

import pytest
from django.core import mail
from django.db import IntegrityError, transaction

from logging_json import log_context
from logging_json.testing import capture
from scheduled_actions import ExecutionListener, IntervalTrigger, Retry, action, signals
from scheduled_actions.engine.lanes import HOPELESS
from scheduled_actions.engine.rescue import rescue
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.testing import advance, drain
from tests.site.actions import Heard, Note, hang, wait_async
from tests.site.marks import marks
from tests.site.models import Write

pytestmark = pytest.mark.django_db
behaviour = {}


@action
def scripted(context):
    return behaviour["run"](context)


class Clumsy(ExecutionListener):
    def on_start(self, context):
        raise RuntimeError("clumsy")

    on_complete = on_start


def only_key_errors(error):
    return isinstance(error, KeyError)


def register(**options):
    return ActionInstance.objects.register(**{"name": "note", "action": Note} | options)


def run(function, **options):
    behaviour["run"] = function
    execution = register(action=scripted, **options).execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    return execution


def heard():
    return [(mark.event, getattr(mark, "status", None)) for mark in marks("heard")]


def statuses():
    return list(Execution.objects.order_by("pk").values_list("status", flat=True))


def test_listeners_hear_the_start_and_the_saved_end():
    register(listener=Heard).execute()
    register(name="bad", listener=Heard, parameters={"fail": 1}).execute()
    with pytest.raises(RuntimeError, match="try 1 failed"):
        drain()
    assert heard() == [("start", None), ("complete", "completed"), ("start", None), ("error", "failed")]
    assert "RuntimeError: try 1 failed" in Execution.objects.latest().error
    assert "Traceback" in Execution.objects.latest().error


def test_each_listener_method_has_a_signal():
    seen = []

    def note(signal, sender, context, **rest):
        seen.append((signal, sender, context.attempt, "error" in rest))

    every = [signals.execution_started, signals.execution_retrying, signals.execution_completed]
    for signal in every:
        signal.connect(note)
    register(parameters={"fail": 1}, retry=Retry(times=1, delay=0)).execute()
    drain()
    for signal in every:
        signal.disconnect(note)

    started, retrying, completed = every
    assert seen == [
        (started, Note, 1, False),
        (retrying, Note, 1, True),
        (started, Note, 2, False),
        (completed, Note, 2, False),
    ]


def test_a_listener_that_raises_is_logged_and_affects_nothing_else():
    register(listener=[Clumsy, Heard]).execute()
    with capture() as lines:
        drain()
    assert statuses() == ["completed"]
    assert heard() == [("start", None), ("complete", "completed")]
    assert len(lines.events("hook.failed")) == 2


@pytest.mark.parametrize(("code", "parameters"), [(hang, {"how": "loop"}), (wait_async, {"seconds": 1000})])
def test_a_timeout_holds_under_drain_too(code, parameters):
    register(action=code, parameters=parameters, timeout=0.2, listener=Heard).execute()
    drain()
    assert heard()[-1] == ("error", "timed_out")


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


@pytest.mark.parametrize(
    ("concurrency", "expected"),
    [
        ("reject", ["completed", "skipped", "skipped"]),
        (" ALLOW ", ["completed"] * 3),
        ("replace", ["cancelled", "cancelled", "completed"]),
    ],
)
@pytest.mark.parametrize("around", [transaction.atomic, nullcontext])
@pytest.mark.django_db(transaction=True)
def test_runs_that_overlap_follow_the_instances_concurrency(concurrency, expected, around):
    instance = register(concurrency=concurrency, listener=Heard)
    with around():
        for _ in range(3):
            instance.execute()
    if around is nullcontext:
        assert statuses() == [status.replace("completed", "queued") for status in expected]
    drain()
    assert statuses() == expected
    assert len(heard()) == 2 * expected.count("completed")


def test_a_delayed_run_blocks_nothing_until_it_is_due():
    instance = register()
    instance.execute(delay=3600)
    instance.execute()
    advance(3601)
    assert statuses() == ["completed", "completed"]


def test_a_retry_is_the_same_execution_after_a_growing_wait():
    execution = register(parameters={"fail": 2}, retry=Retry(times=2, delay=30), listener=Heard).execute()
    for seconds, tries in [(29, 1), (2, 2), (58, 2), (2, 3)]:
        advance(seconds)
        assert len(marks("ran")) == tries
    execution.refresh_from_db()
    assert (execution.status, execution.attempt, execution.error) == ("completed", 3, "")
    assert [event for event, _ in heard()] == ["start", "retry", "start", "retry", "start", "complete"]


def test_a_retry_rule_can_choose_its_errors():
    execution = register(parameters={"fail": 1}, retry=Retry(delay=0, when=only_key_errors)).execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    assert (execution.status, execution.attempt) == ("failed", 1)


@pytest.mark.parametrize("retry", [Retry(times=50, delay=1), Retry(times=70, delay=1, factor=1000, max_delay=60)])
def test_every_try_of_a_long_retry_is_made(retry):
    register(parameters={"fail": 10**6}, retry=retry).execute()
    advance(3 * 86_400, raise_errors=False)
    assert len(marks("ran")) == retry.times + 1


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


def test_a_database_error_in_an_action_leaves_the_tests_transaction_usable():
    execution = run(lambda context: [Write.objects.create(pk=1), Write.objects.create(pk=1)])
    assert IntegrityError.__name__ in execution.error


def test_the_log_keeps_its_start_and_its_end_with_secrets_masked():
    def chatter(context):
        context.log.info("first %s", "https://user:hunter22@example.com/?api_key=hunter22")
        for number in range(5000):
            context.log.warning("line %d \0 %s", number, "." * 50)
        context.progress(3, 10)

    execution = run(chatter)
    assert "first" in execution.log
    assert "line 4999" in execution.log
    assert "lines left out" in execution.log
    assert "hunter22" not in execution.log
    assert len(execution.log) < 80_000
    assert (execution.progress_done, execution.progress_total) == (3, 10)


def test_the_callers_log_context_follows_the_run_and_no_other():
    behaviour["run"] = lambda context: context.log.info("inside")
    instance = register(action=scripted, concurrency="allow")
    with log_context(match=7):
        instance.execute()
    instance.execute()
    with capture() as lines:
        drain()
    assert [line.get("labels", {}).get("match") for line in lines if line["message"] == "inside"] == ["7", None]


def subjects():
    return [message.subject.removeprefix("[Django] ") for message in mail.outbox]


def test_owners_and_watchers_get_one_mail_when_it_starts_failing_and_one_when_it_recovers():
    instance = register(name="night\nly", owners=["ops@example.com"], watchers="team@example.com")
    for fail in (0, 1, 1, 1, 0, 0):
        instance.execute({"fail": fail})
        drain(raise_errors=False)
    assert subjects() == ["night ly is failing", "night ly has recovered"]
    assert (mail.outbox[0].to, mail.outbox[0].cc) == (["ops@example.com"], ["team@example.com"])
    assert "try 1 failed" in mail.outbox[0].body


def test_admins_hear_of_an_instance_with_no_owners_that_is_skipped_three_times_running(settings):
    settings.ADMINS = [("Ops", "admin@example.com")]
    register(parameters={"fail": 1}, retry=Retry(times=1, delay=55), trigger=IntervalTrigger(10, times=6))
    advance(25)
    assert not mail.outbox
    advance(25)
    assert (subjects(), mail.outbox[0].to) == (["note keeps being skipped"], ["admin@example.com"])
    advance(10)
    assert subjects()[1:] == ["note has recovered"]


def test_a_mail_server_that_is_down_costs_no_execution_and_the_mail_comes_later(monkeypatch):
    instance = register(owners=["ops@example.com"], parameters={"fail": 1})
    with monkeypatch.context() as patch:
        patch.setattr(mail.EmailMessage, "send", lambda self: sys.exit("refused"))
        instance.execute()
        drain(raise_errors=False)
    assert (statuses(), subjects()) == (["failed"], [])
    advance(20)
    assert subjects() == ["note is failing"]


def test_exiting_with_zero_is_completing():
    assert run(lambda context: sys.exit(0)).status == "completed"


def test_a_retry_outlives_the_deletion_of_its_row():
    register(parameters={"result": 1}, action=scripted, retry=Retry(times=1)).execute()
    behaviour["run"] = lambda context: 1 / 0
    drain()
    Execution.objects.all().delete()
    advance(5, raise_errors=False)
    assert not Job.objects.exists()


def test_a_job_that_cannot_even_be_recorded_is_given_up_on_by_the_dispatcher():
    execution = register(owners=["ops@example.com"]).execute()
    Job.objects.update(state=Job.State.RUNNING, wake_at=None, crashes=HOPELESS - 1)
    rescue(Job.objects.running())
    drain()
    execution.refresh_from_db()
    assert (execution.status, subjects()) == ("lost", ["note is failing"])


@pytest.mark.parametrize("total", ["", [], -1, float("nan")])
def test_bad_progress_is_refused_at_the_call(total):
    assert "total must be" in run(lambda context: context.progress(1, total)).error
