"""What every lane gets from its shift: shortages use no try, and commit hooks fail no work."""

from contextvars import copy_context

import pytest
from django.dispatch import Signal

import workflows
from pulling import Poll
from pulling.models import Pull
from pulling.testing import respond
from scheduled_actions import Retry
from scheduled_actions.engine import queue, send_signal
from scheduled_actions.engine.execution.shift import current_shift
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import advance, drain
from tests.site import feeds, trouble
from tests.site.actions import Note
from tests.site.marks import marks
from tests.site.models import Write
from tests.support.shifts import BareShift


def status_of(row):
    row.refresh_from_db()
    return row.status


def a_poll(function=feeds.look, **arguments):
    return Poll(function, name="poll", **arguments).until_true(feeds.is_ready).static_delay(1)


def test_a_full_disk_fails_no_work_that_is_safe_to_run_again(db, monkeypatch):
    monkeypatch.setattr(feeds.Posting, "on_response", lambda *_: trouble.fill_the_disk("handler", 15))
    monkeypatch.setattr(feeds.Posting, "scheduled_requests", lambda *_: trouble.fill_the_disk("tick", 2) and ["/a"])
    with respond({"http://provider.test/a": "ok"}) as sent:
        feeds.Posting.schedule("once")
        unit = workflows.start(trouble.Short())
        poll = a_poll(trouble.fill_the_disk, times=20).then(trouble.short_callback).execute()
        advance(200, raise_errors=False)
    assert (len(sent), Pull.objects.get().status) == (1, "succeeded")
    assert (status_of(unit), status_of(poll), poll.iteration) == ("completed", "succeeded", 1)


@pytest.mark.parametrize("times", [0, 2])
def test_an_action_that_has_begun_keeps_to_its_own_rule(db, monkeypatch, times):
    monkeypatch.setattr(Note, "execute", lambda *_: trouble.fill_the_disk("action", 99))
    execution = ActionInstance.objects.register(name="note", action=Note, retry=Retry(times=times)).execute()
    advance(60, raise_errors=False)
    assert (status_of(execution), len(marks("action"))) == ("failed", 1 + times)


def test_a_listener_is_called_again_after_a_shortage():
    assert BareShift("actions").call_hook(queue.NO_JOB, lambda: trouble.fill_the_disk("listener", 3))


def test_a_commit_hook_that_raises_is_logged_and_fails_nothing(transactional_db, monkeypatch, caplog):
    monkeypatch.setattr(feeds.Posting, "on_response", lambda *_: trouble.commit_with_a_failing_hook("handler"))
    with respond({"http://provider.test/a": "ok"}):
        feeds.Posting.pull("/a")
        unit, poll = workflows.start(trouble.Hooked()), a_poll().then(trouble.hooked_callback).execute()
        drain()
    assert (Pull.objects.get().status, status_of(unit), status_of(poll)) == ("succeeded", "completed", "succeeded")
    assert Write.objects.count() == len(marks("later hook")) == 3
    assert [each.exc_info[0] for each in caplog.records if each.levelname == "ERROR"] == [ZeroDivisionError] * 3


def test_only_the_receiver_that_met_a_shortage_is_called_again():
    signal, heard = Signal(), []
    signal.connect(lambda **named: heard.append(named["word"]), weak=False)
    signal.connect(lambda **named: trouble.fill_the_disk("receiver", 3) and heard.append(named["sender"]), weak=False)
    signal.connect(lambda **_: 1 / 0, weak=False)

    def send():
        current_shift.set(BareShift("actions"))
        send_signal(signal, "the sender", word="a word")

    copy_context().run(send)
    assert heard == ["a word", "the sender"]
