import sys

import pytest

from logging_json.testing import capture
from scheduled_actions import ExecutionListener, Retry, signals
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.models import Execution, Job
from scheduled_actions.running.attempt import Attempt
from scheduled_actions.testing import drain
from tests.scheduled_actions.helpers import heard, run, statuses
from tests.site.actions import Heard, Note, register
from tests.support.signals import connected, hearing

pytestmark = pytest.mark.django_db


class Clumsy(ExecutionListener):
    def on_start(self, context):
        raise RuntimeError("clumsy")

    on_complete = on_start


def test_listeners_hear_the_start_and_the_saved_end():
    register(listener=Heard).execute()
    register(name="bad", listener=Heard, parameters={"fail": 1}).execute()
    with pytest.raises(RuntimeError, match="try 1 failed"):
        drain()
    assert heard() == [("start", None), ("complete", "completed"), ("start", None), ("error", "failed")]
    assert "RuntimeError: try 1 failed" in Execution.objects.latest().error
    assert "Traceback" in Execution.objects.latest().error


def test_a_start_a_retry_and_a_completion_each_send_their_own_signal():
    started, retrying, completed = signals.execution_started, signals.execution_retrying, signals.execution_completed
    seen = []

    def note(signal, sender, context, **rest):
        seen.append((signal, sender, context.attempt, "error" in rest))

    with connected(note, started, retrying, completed):
        register(parameters={"fail": 1}, retry=Retry(times=1, delay=0)).execute()
        drain()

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


def test_a_failure_and_a_cancel_each_send_their_own_signal():
    with hearing(signals.execution_failed, signals.execution_cancelled) as sent:
        run(lambda context: 1 / 0)
        run(lambda context: context.execution.cancel() and sys.exit(1))

    assert [each["signal"] for each in sent] == [signals.execution_failed, signals.execution_cancelled]
    assert isinstance(sent[0]["error"], ZeroDivisionError)


@pytest.mark.parametrize(
    ("function", "retry", "signal", "status"),
    [
        (lambda context: 1, None, signals.execution_completed, "completed"),
        (lambda context: 1 / 0, None, signals.execution_failed, "failed"),
        (lambda context: 1 / 0, Retry(delay=60), signals.execution_retrying, "queued"),
        (lambda context: context.execution.cancel(), None, signals.execution_cancelled, "cancelled"),
    ],
)
def test_an_end_that_its_worker_saved_and_never_told_is_told_by_another(monkeypatch, function, retry, signal, status):
    with hearing(signal) as sent:
        with monkeypatch.context() as patch:
            patch.setattr(Attempt, "report", sys.exit)
            with pytest.raises(SystemExit):
                run(function, retry=retry)
        assert (statuses(), sent) == ([status], [])
        rescue(Job.objects.running())
        drain()

    (told,) = sent
    assert (told["context"].execution.status, told["context"].attempt) == (status, 1)
    assert "ZeroDivisionError" in str(told["error"]) if status in ("failed", "queued") else "error" not in told
    assert not Job.objects.filter(lane="notices").exists()


def test_an_execution_that_is_cancelled_after_its_worker_died_is_heard_of():
    execution = register(listener=Heard).execute()
    Job.objects.update(state=Job.State.RUNNING, wake_at=None)
    Execution.objects.update(status="running")
    rescue(Job.objects.running())
    execution.cancel()
    drain()
    assert heard() == [("cancel", None)]
