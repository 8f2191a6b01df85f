from functools import reduce

import pytest
from django.core import serializers
from django.db import transaction
from django.db.models.signals import post_save
from django.dispatch import Signal

import workflows
from scheduled_actions.engine import clock
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.models import Country
from tests.site.workflows import Listener, notes
from tests.workflows.helpers import DAY, fresh, queued, started
from workflows import inform, trigger
from workflows.matching import resumer
from workflows.models import EventId

pytestmark = pytest.mark.django_db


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


DATA = ["text", '"quoted"', "", 0, False, None, 2**70, 0.1, {"a": [1, {"b": "é😀\\"}]}, "%(x)s %s", "x" * 900_000]


@pytest.mark.parametrize("through_the_queue", [True, False])
def test_data_arrives_as_it_was_sent(through_the_queue, monkeypatch):
    monkeypatch.setattr(resumer, "BYTES_AT_ONCE", 100)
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


def test_how_long_an_id_is_remembered_is_a_setting(settings):
    settings.PACELINE = {"EVENT_ID_HISTORY": "1h"}
    started(Listener(times=3))
    for data in ("first", "repeat", "later"):
        trigger("ping", data, id="a")
        advance("40m")

    assert notes("heard") == ["first", "later"]


@pytest.mark.usefixtures("still_clock")
def test_the_events_of_a_signal_can_have_ids_and_expire():
    signal = Signal()
    workflows.connect(signal, "ping", queue=True, id=lambda number, **_: number, expires=60)
    for number in (1, 1, 2):
        signal.send(None, number=number)
    advance(59)
    assert len(queued()) == 2

    advance(2)
    assert queued() == []
