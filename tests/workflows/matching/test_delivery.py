from dataclasses import dataclass

import pytest

import workflows
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Listener, note, notes
from tests.support.signals import hearing
from tests.workflows.helpers import fresh, queued, started
from workflows import Work, inbox, inform, signals, trigger
from workflows.models import QueuedEvent, Wait, WorkUnit

pytestmark = pytest.mark.django_db


def test_a_triggered_event_waits_for_a_unit():
    trigger("ping", 1)
    drain()
    assert queued() == [1]

    assert started(Listener()).status == "completed"
    assert (notes("heard"), queued()) == ([1], [])


def test_an_informed_event_reaches_only_the_pauses_that_it_found():
    unit = workflows.start(Listener(times=2))
    inform("ping", 1)
    drain()
    inform("ping", 2)
    inform("ping", 3)
    drain()

    assert (notes("heard"), queued(), fresh(unit).status) == ([2], [], "paused")


@pytest.mark.parametrize("send", [trigger, inform])
@pytest.mark.parametrize("page", [2000, 2])
def test_an_event_wakes_every_unit_that_waits(send, page, monkeypatch):
    monkeypatch.setattr(inbox, "UNITS_AT_ONCE", page)
    monkeypatch.setattr(inbox, "UNITS_PER_MESSAGE", page)
    for _ in range(6):
        started(Listener(times=2))
    with hearing(signals.event_sent) as sent:
        send("ping", "all", id="once")
        drain()

    assert (notes("heard"), queued(), len(sent)) == (["all"] * 6, [], 1)


def test_each_queued_event_goes_to_one_unit_in_turn():
    for number in (1, 2):
        trigger("ping", number)
    units = [workflows.start(Listener(name)) for name in "abc"]
    drain()

    assert [notes(name) for name in "abc"] == [[1], [2], []]
    assert fresh(units[2]).status == "paused"


def test_a_looping_unit_gets_every_event_in_order():
    started(Listener(times=21))
    for number in range(20):
        trigger("ping", number)
    drain()

    assert notes("heard") == list(range(20))


@dataclass
class SelfAddressed(Listener):
    def start(self):
        if self.times == 3:
            trigger("ping", "during the step", key=self.key)
        return super().start()


def test_a_keyed_event_is_taken_once_whenever_it_arrives():
    bystander = started(Listener("other", key="b"))
    trigger("ping", "before the start", key="a")
    started(SelfAddressed(key="a", times=3))
    trigger("ping", "during the pause", key="a")
    drain()

    assert notes("heard") == ["before the start", "during the step", "during the pause"]
    assert (fresh(bystander).status, queued()) == ("paused", [])


@dataclass
class Either(Work):
    def start(self):
        return self.pause_for("a", then=self.got).or_for("b", then=self.got)

    def got(self, event):
        note("got", event.type)
        return self.start()


def test_a_pause_with_several_branches_takes_the_oldest_event():
    for kind in "babba":
        trigger(kind)
    started(Either())

    assert notes("got") == list("babba")


def test_a_discarded_event_is_gone():
    trigger("ping")
    drain()
    event = QueuedEvent.objects.get()

    assert (event.discard(), event.discard()) == (True, False)
    assert started(Listener()).status == "paused"


def test_units_are_found_by_what_they_wait_for():
    unit = started(Listener(key="a", patience=60))

    assert list(WorkUnit.objects.waiting_for("ping", "a")) == [unit]
    assert not WorkUnit.objects.waiting_for("ping")
    assert [(wait.type, wait.key, wait.then) for wait in unit.waits] == [("ping", "a", "heard"), (None, None, "late")]
    assert (unit.waits[1].at - unit.changed_at).total_seconds() == pytest.approx(60)
    advance(60)
    assert (fresh(unit).waits, Wait.objects.count()) == ([], 0)
