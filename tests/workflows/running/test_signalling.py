import pytest

import workflows
from scheduled_actions.engine.errors import Interrupted, StopReason
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Listener, Persistent, notes
from tests.support.signals import connected, hearing
from tests.workflows.helpers import started
from workflows import inform, signals, trigger
from workflows.running import signalling

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("started", ["start", "start"]),
        ("paused", ["start"]),
        ("resumed", ["handle"]),
        ("retrying", ["handle"]),
        ("completed", ["handle"]),
        ("cancelled", ["start"]),
    ],
)
def test_each_change_of_a_unit_has_a_signal(name, steps):
    with hearing(getattr(signals, f"unit_{name}")) as heard:
        workflows.start(Persistent()).cancel()
        trigger("ping")
        workflows.start(Persistent())
        advance(60, raise_errors=False)

    assert [(each["sender"], each["step"]) for each in heard] == [(Persistent, step) for step in steps]


def test_a_listener_sees_each_event_once_and_cannot_disturb_it():
    def broken(**_):
        raise RuntimeError

    started(Listener())
    with connected(broken, signals.event_sent), hearing(signals.event_sent) as sent:
        trigger("ping", "taken", id="a")
        trigger("ping", "repeat", id="a")
        trigger("ping", "queued", key=1)
        inform("ping", "dropped")
        drain()
        started(Listener(key="1"))

    assert [each["event"].data for each in sent] == ["taken", "queued", "dropped"]
    assert notes("heard") == ["taken", "queued"]


@pytest.mark.parametrize("error", [Interrupted(StopReason.TIMED_OUT), SystemExit()])
def test_a_receiver_that_hangs_or_exits_spoils_no_other_signal(error):
    seen = []

    def receive(event, **_):
        seen.append(event.type)
        if event.type == "b":
            raise error

    with connected(receive, signals.event_sent):
        for kind in "abc":
            inform(kind)
        advance(60)

    assert (seen, Job.objects.count()) == (["a", "b", "c"], 0)


def test_signals_whose_worker_was_killed_are_still_sent():
    with hearing(signals.event_sent) as heard:
        events = [{"type": kind, "at": 0, "context": ""} for kind in "ab"]
        signalling.send_later([signalling.for_event("event_sent", event)[0] for event in events])
        Job.objects.update(stop_reason=StopReason.TIMED_OUT)
        drain()

    assert [each["event"].type for each in heard] == ["a", "b"]
