import enum
from dataclasses import dataclass
from functools import reduce

import pytest
from django.core import serializers
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import Signal

import workflows
from scheduled_actions import testing
from scheduled_actions.engine import clock
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.models import Country
from tests.site.workflows import Listener, note, notes
from tests.workflows.helpers import fresh, hearing, started
from workflows import Work, inform, signals, trigger
from workflows.models import EventId, QueuedEvent, Wait, WorkUnit
from workflows.running import matching, waker

pytestmark = pytest.mark.django_db
DAY = 86_400


def queued():
    return list(QueuedEvent.objects.order_by("number").values_list("data", flat=True))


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
    monkeypatch.setattr(matching, "UNITS_AT_ONCE", page)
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


KEYS = [None, "", " ", "None", "a", "A", "a ", "á", "7", "😀"]


@pytest.mark.parametrize("first", [True, False])
def test_events_match_on_type_and_key_exactly(first):
    for _ in range(2):
        if first := not first:
            for number, key in enumerate(KEYS):
                trigger("PING", "wrong", key=key)
                trigger("ping", number, key=7 if key == "7" else key)
        else:
            for number, key in enumerate(reversed(KEYS)):
                workflows.start(Listener(f"unit {len(KEYS) - number - 1}", key))
        drain()

    assert [notes(f"unit {number}") for number in range(len(KEYS))] == [[number] for number in range(len(KEYS))]
    assert queued() == ["wrong"] * len(KEYS)


class Kind(enum.Enum):
    PAID = 1


class Other(enum.Enum):
    PAID = 1
    PING = "ping"


@dataclass
class Typed(Work):
    def start(self):
        return self.pause_for(Kind.PAID, then=self.paid)

    def paid(self, event):
        note("paid", [event.type == Kind.PAID, event.type != Other.PAID, event.type, event.data])


def test_an_enum_member_is_a_type_of_its_own_or_stands_for_its_text():
    started(Typed())
    started(Listener())
    for kind in (*Other, Kind.PAID):
        trigger(kind, str(kind))
    drain()

    assert notes("paid") == [[True, True, "Kind.PAID", "Kind.PAID"]]
    assert (notes("heard"), queued()) == (["Other.PING"], ["Other.PAID"])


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


def test_an_event_that_is_rolled_back_was_never_sent():
    unit = started(Listener())
    with transaction.atomic():
        trigger("ping", id="one")
        transaction.set_rollback(True)
    drain()
    assert fresh(unit).status == "paused"

    trigger("ping", id="one")
    drain()
    assert fresh(unit).status == "completed"


def test_an_id_counts_once_however_it_comes_again():
    inform("ping", "dropped", id="a")
    trigger("ping", "taken", id="b")
    trigger("ping", "repeat", id="b")
    started(Listener(times=10))
    for send in (trigger, inform):
        for id in "ab":
            send("ping", "repeat", id=id)
            drain()
    trigger("ping", "another", id="B")
    advance(29 * DAY)
    trigger("ping", "repeat", id="b")
    advance(2 * DAY)
    trigger("ping", "a month on", id="b")
    drain()

    assert notes("heard") == ["taken", "another", "a month on"]


def test_the_id_of_a_queued_event_is_never_forgotten():
    trigger("ping", 1, id="a")
    inform("ping", id="b")
    advance(40 * DAY)
    trigger("ping", 2, id="a")
    drain()

    assert (queued(), list(EventId.objects.values_list("value", flat=True))) == ([1], ["a"])


def test_a_listener_sees_each_event_once_and_cannot_disturb_it():
    def broken(**_):
        raise RuntimeError

    started(Listener())
    signals.event_sent.connect(broken)
    with hearing(signals.event_sent) as sent:
        trigger("ping", "taken", id="a")
        trigger("ping", "repeat", id="a")
        trigger("ping", "queued", key=1)
        inform("ping", "dropped")
        drain()
        started(Listener(key="1"))
    signals.event_sent.disconnect(broken)

    assert [each["event"].data for each in sent] == ["taken", "queued", "dropped"]
    assert notes("heard") == ["taken", "queued"]


def test_a_queued_event_expires_with_a_signal():
    with hearing(signals.event_expired) as expired:
        trigger("ping", "brief", expires=60)
        trigger("ping", "lasting")
        advance(59)
        assert (queued(), expired) == (["brief", "lasting"], [])
        advance(2)

    assert (queued(), [each["event"].data for each in expired]) == (["lasting"], ["brief"])


def test_a_discarded_event_is_gone():
    trigger("ping")
    drain()
    event = QueuedEvent.objects.get()

    assert (event.discard(), event.discard()) == (True, False)
    assert started(Listener()).status == "paused"


def outage(seconds):
    testing._clock.ahead += seconds


def test_an_outage_does_not_change_who_wins():
    for name in ("in time", "too late"):
        started(Listener(name, key=name, patience=100))
    outage(50)
    trigger("ping", "event", key="in time", expires=1)
    outage(100)
    trigger("ping", "event", key="too late")
    drain()

    assert (notes("in time"), notes("too late"), queued()) == (["event"], ["late"], ["event"])


DATA = ["text", '"quoted"', "", 0, False, None, 2**70, 0.1, {"a": [1, {"b": "é😀\\"}]}, "%(x)s %s", "x" * 900_000]


@pytest.mark.parametrize("through_the_queue", [True, False])
def test_data_arrives_as_it_was_sent(through_the_queue, monkeypatch):
    monkeypatch.setattr(waker, "BYTES_AT_ONCE", 100)
    values = [*DATA, reduce(lambda inner, _: [inner], range(29), [])]
    for number, data in enumerate(values):
        if not through_the_queue:
            started(Listener(key=str(number)))
        trigger("ping", data, key=number)
        if through_the_queue:
            workflows.start(Listener(key=str(number)))
    drain()

    assert notes("heard") == values


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"type": ""}, "type"),
        ({"type": 7}, "type"),
        ({"type": "@ended"}, "type"),
        ({"type": "x" * 201}, "type"),
        ({"key": "x" * 201}, "key"),
        ({"key": "\0"}, "key"),
        ({"id": ""}, "id"),
        ({"data": {"when": clock.at(0)}}, r"data\['when'\]"),
        ({"data": float("nan")}, "data"),
        ({"data": "x" * 1_000_001}, "data"),
        ({"expires": -1}, "expires"),
    ],
)
def test_a_bad_event_is_refused_at_the_call(options, named):
    with pytest.raises(ValueError, match=f"^{named}"):
        trigger(**{"type": "ping"} | options)
    assert not Job.objects.exists()


def test_a_django_signal_can_send_events():
    started(Listener(key="nl", times=5))
    disconnect = workflows.connect(
        post_save,
        "ping",
        sender=Country,
        queue=True,
        key=lambda instance, **_: instance.code,
        data=lambda created, **_: {"created": created},
        when=lambda instance, **_: instance.code != "be",
    )
    try:
        country = Country.objects.create(code="nl")
        Country.objects.create(code="be")
        for fixture in serializers.deserialize("json", serializers.serialize("json", [country])):
            fixture.save()
    finally:
        disconnect()
    country.save()
    drain()

    assert (notes("heard"), queued()) == ([{"created": True}], [])


def test_connect_must_be_told_whether_to_queue():
    signal = Signal()
    with pytest.raises(TypeError, match="queue"):
        workflows.connect(signal, "ping")
    workflows.connect(signal, "ping", queue=False, data="dropped")
    workflows.connect(signal, "ping", queue=True, data="kept")
    signal.send(None)
    drain()

    assert queued() == ["kept"]


def test_units_are_found_by_what_they_wait_for():
    unit = started(Listener(key="a", patience=60))

    assert list(WorkUnit.objects.waiting_for("ping", "a")) == [unit]
    assert not WorkUnit.objects.waiting_for("ping")
    assert [(wait.type, wait.key, wait.then) for wait in unit.waits] == [("ping", "a", "heard"), (None, None, "late")]
    assert (unit.waits[1].at - unit.changed_at).total_seconds() == pytest.approx(60)
    advance(60)
    assert (fresh(unit).waits, Wait.objects.count()) == ([], 0)
