"""On Django 5.2 these run against the django-tasks package, and later against `django.tasks`."""

from datetime import timedelta
from importlib import import_module

import pytest
from asgiref.sync import async_to_sync
from django.conf import settings
from django.test import override_settings

from scheduled_actions import Retry
from scheduled_actions.models import Execution
from scheduled_actions.tasks import Backend, backend
from scheduled_actions.testing import advance, drain, now
from tests.site.queued import add
from tests.support.signals import connected

pytestmark = pytest.mark.django_db
tasks = import_module(backend.PACKAGE)
order = []


@tasks.task
def echo(value=None, **more):
    order.append(value)
    return (value, more)


@tasks.task
def fail():
    raise LookupError("no such: thing")


@tasks.task(takes_context=True, queue_name="mail")
async def with_context(context, suffix):
    return [context.attempt, context.task_result.id + suffix, context.task_result.status]


def test_a_result_follows_its_task_from_ready_to_successful():
    result = echo.enqueue((1, b"a"), extra={"$type": 1})
    assert (result.status, result.attempts, result.args, result.started_at) == ("READY", 0, [[1, "a"]], None)
    drain()
    result.refresh()
    assert (result.status, result.attempts, result.errors) == ("SUCCESSFUL", 1, [])
    assert result.return_value == [[1, "a"], {"extra": {"$type": 1}}]
    assert result.enqueued_at <= result.started_at <= result.finished_at
    assert echo.get_result(result.id) == result


def test_a_failure_has_its_exception_and_a_cancel_counts_as_one():
    failed, cancelled = fail.enqueue(), echo.enqueue()
    Execution.objects.get(pk=cancelled.id).cancel()
    drain(raise_errors=False)
    failed.refresh(), cancelled.refresh()
    assert (failed.status, failed.errors[0].exception_class) == ("FAILED", LookupError)
    assert "raise LookupError" in failed.errors[0].traceback
    assert (cancelled.status, cancelled.errors[0].exception_class.__name__) == ("FAILED", "ExecutionFailed")


def test_the_larger_priority_runs_first_and_run_after_is_kept():
    order.clear()
    later = echo.using(priority=100, run_after=now() + timedelta(hours=1))
    result = later.enqueue("later")
    echo.using(priority=-1).enqueue("low"), echo.using(priority=1, run_after=now() - timedelta(1)).enqueue("high")
    advance(3500)
    assert (order, echo.get_result(result.id).task) == (["high", "low"], later)
    advance(100)
    assert order[2:] == ["later"]


def test_an_async_task_gets_its_context():
    result = async_to_sync(with_context.aenqueue)("!")
    drain()
    assert async_to_sync(with_context.aget_result)(result.id).return_value == [1, f"{result.id}!", "RUNNING"]


def test_djangos_signals_are_sent_by_the_backend():
    heard, signals = [], backend.signals

    def receiver(sender, signal, task_result, **_):
        heard.append((sender, signal, task_result.status))

    with connected(receiver, signals.task_enqueued, signals.task_started, signals.task_finished):
        for each in (echo, fail):
            each.enqueue()
            drain(raise_errors=False)
    begin = [(Backend, signals.task_enqueued, "READY"), (Backend, signals.task_started, "RUNNING")]
    assert heard == [
        *begin,
        (Backend, signals.task_finished, "SUCCESSFUL"),
        *begin,
        (Backend, signals.task_finished, "FAILED"),
    ]


def test_an_id_that_is_not_of_one_of_djangos_tasks_has_no_result():
    for result_id in ("", "abc", "9" * 30, "999999", str(add.enqueue(1).pk)):
        with pytest.raises(backend.exceptions.TaskResultDoesNotExist):
            echo.get_result(result_id)


def test_bad_arguments_are_refused_at_the_call():
    with pytest.raises(ValueError, match="too many positional"):
        fail.enqueue(1)
    with pytest.raises(TypeError, match="Unsupported type"):
        echo.enqueue(object())
    assert not Execution.objects.exists()


def test_the_backends_options_give_its_tasks_a_retry_rule():
    options = {"retry": Retry(times=1, delay=5)}
    with override_settings(TASKS={"default": settings.TASKS["default"] | {"OPTIONS": options}}):
        result = fail.enqueue()
        drain(raise_errors=False)
        result.refresh()
        assert (result.status, len(result.errors)) == ("READY", 1)
        advance(5, raise_errors=False)
        result.refresh()
    assert (result.status, result.attempts) == ("FAILED", 2)
