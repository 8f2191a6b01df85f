"""Units outlive deploys, crashes and bad receivers, and the logs say what happened."""

from dataclasses import dataclass

import pytest
from django.apps import apps

import workflows
from logging_json import log_context
from logging_json.testing import capture
from pulling import Feed, Poll
from pulling.models import PollState
from pulling.testing import respond
from scheduled_actions.engine.errors import Interrupted, Verdict
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Caller, Holder, Listener, Parent, Poller, charge, note, notes
from tests.workflows.helpers import fresh, hearing, started
from workflows import Work, inform, signals, trigger
from workflows.models import WorkUnit
from workflows.running import mail, notices

pytestmark = pytest.mark.django_db


def test_a_cluster_without_pulling_leaves_a_poll_to_others(monkeypatch):
    unit, real = started(Poller(ready_at=2)), apps.get_model

    def get_model(label, *more, **keywords):
        return real("gone.model" if label == "pulling.pollstate" else label, *more, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(apps, "get_model", get_model)
        mail.post({"unit": unit.pk})
        advance(60)
    assert (fresh(unit).status, PollState.objects.get().status) == ("paused", "succeeded")

    advance(30)
    assert fresh(unit).status == "completed"


def test_state_that_lacks_a_field_waits_an_hour_for_other_code():
    mended, never = (workflows.start(Parent(0)) for _ in range(2))
    WorkUnit.objects.update(state={})
    advance(60)
    assert fresh(mended).status == "running"

    WorkUnit.objects.filter(pk=mended.pk).update(state={"child": started(Holder()).pk})
    advance(3600, raise_errors=False)
    assert (fresh(mended).status, fresh(never).status) == ("completed", "failed")
    assert "Parent.child is not in the stored state" in never.error


def test_a_removed_field_is_dropped_on_completion():
    unit = workflows.start(Holder())
    WorkUnit.objects.update(state={"value": 1, "removed": 2})
    drain()

    assert fresh(unit).state == {"value": 1}


@pytest.mark.parametrize("error", [Interrupted(Verdict.TIMED_OUT), SystemExit()])
def test_a_receiver_that_hangs_or_exits_spoils_no_other_signal(error):
    seen = []

    def receive(event, **_):
        seen.append(event.type)
        if event.type == "b":
            raise error

    signals.event_sent.connect(receive)
    for kind in "abc":
        inform(kind)
    advance(60)
    signals.event_sent.disconnect(receive)

    assert (seen, Job.objects.count()) == (["a", "b", "c"], 0)


def test_signals_whose_worker_was_killed_are_still_sent():
    with hearing(signals.event_sent) as heard:
        events = [{"type": kind, "at": 0, "context": ""} for kind in "ab"]
        notices.give([notices.of_event("event_sent", event)[0] for event in events])
        Job.objects.update(verdict=Verdict.TIMED_OUT)
        drain()

    assert [each["event"].type for each in heard] == ["a", "b"]


def test_drain_does_not_raise_an_error_that_on_failure_handles():
    workflows.start(Caller(failures=9, recovers=True))
    drain()
    assert len(notes("declined")) == 1

    workflows.start(Caller(failures=9))
    with pytest.raises(RuntimeError, match="declined"):
        drain()


class Exports(Feed):
    pass


def is_ok(response):
    return response.status == 200


@dataclass
class Exporting(Work):
    def start(self):
        poll = Poll(Exports.request("https://example.com/export")).until_true(is_ok).static_delay(10)
        return self.pause_for(poll.execute(), then=self.ready)

    def ready(self, event):
        note("size", len(event.data.content))


def test_a_polled_request_gives_its_whole_response_to_the_step_alone():
    with respond({"/export": b"x" * 1_500_000}):
        unit = started(Exporting())

    assert (notes("size"), unit.timeline.last().event.data) == ([1_500_000], None)


def test_events_that_nobody_takes_are_logged():
    with capture() as lines:
        inform("ping")
        trigger("ping", key=7, expires=5)
        advance(6)

    found = [lines.events(f"event.{fate}") for fate in ("dropped", "queued", "expired")]
    assert [line["log.level"].upper() for (line,) in found] == ["DEBUG", "DEBUG", "WARNING"]


@dataclass
class Chain(Listener):
    def heard(self):
        return self.call(charge, amount=1, then=self.rest)

    def rest(self):
        return self.sleep(5, then=self.late)


def test_what_follows_from_an_event_is_logged_with_its_senders_context():
    with log_context(request_id="first"):
        started(Chain(), id="order-7")
    with log_context(request_id="second"):
        trigger("ping")
    with capture() as lines:
        advance(5)

    (ended,) = lines.events("unit.ended")
    assert [line["http.request.id"] for line in (*lines.events("step.ended"), ended)] == ["second"] * 4
    assert "order-7" in str(ended)
