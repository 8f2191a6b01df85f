"""What is said of events: where one that was sent by hand went, and why a queued one is not taken."""

import html
import re

import pytest

import workflows
from scheduled_actions.testing import drain
from tests.operating.commands import run
from tests.operating.pages import levels, url
from tests.site.workflows import Listener, Persistent
from workflows.models import QueuedEvent, Waiting, WorkUnit
from workflows.operating import events

pytestmark = [pytest.mark.django_db, pytest.mark.database]


def send(client, page=None, **fields):
    return client.post(page or url(QueuedEvent, "send"), {"type": "ping"} | fields, follow=True)


def paused(key, **options):
    unit = workflows.start(Listener(key=key), **options)
    drain()
    return unit


def test_sending_says_what_became_of_the_event(admin_client):
    paused(key="ann")
    told = []
    for fields in ({"key": "ann", "id": "e1"}, {"key": "bob"}, {"key": "bob", "queue": "on"}, {"id": "e1"}):
        told += levels(send(admin_client, **fields))
        drain()

    assert told == [
        ("success", "Sent “ping (ann)” to the 1 unit waiting for it."),
        ("warning", "No unit waits for “ping (bob)”, so it was dropped."),
        ("info", "No unit waits for “ping (bob)”, so it is queued for the next that does."),
        ("warning", "An event with that id has counted already, so “ping” was ignored."),
    ]
    assert (QueuedEvent.objects.get().key, WorkUnit.objects.get().status) == ("bob", "completed")
    lines = ("inform ping", "trigger ping", "trigger ping --id e1")
    assert [run(f"workflows {line} --json").json()["fate"] for line in lines] == ["dropped", "queued", "ignored"]


def test_sending_from_a_units_page_returns_to_it_and_names_the_sender_there(admin_client):
    unit = paused(key="ann")
    [link] = re.findall(r'href="([^"]*)">Send this event', admin_client.get(url(unit)).text)
    form = admin_client.get(html.unescape(link), follow=True)

    assert send(admin_client, form.redirect_chain[-1][0], key="ann").redirect_chain == [(url(unit), 302)]

    drain()
    assert "ping (ann), sent by admin" in admin_client.get(url(unit)).text


def test_the_sender_is_kept_while_an_event_is_queued(admin_client):
    send(admin_client, key="ann", queue="on")
    drain()
    assert "<dt>Sent by</dt><dd>admin</dd>" in admin_client.get(url(QueuedEvent.objects.get())).text

    unit = paused(key="ann")

    assert "ping (ann), sent by admin" in run(f"workflows show {unit.pk}").out


@pytest.mark.parametrize(
    ("sent", "awaited", "difference"),
    [
        (("paid", "order-1042"), ("shipped", "order-1042"), "The type differs"),
        (("Paid", None), ("paid", None), "The type differs"),
        (("paid", "1042"), ("paid", "order-1042"), "The key differs"),
        (("paid", "Order_1042 "), ("paid", "order-1042"), "The key differs"),
        (("order.paid", "1042"), ("order_paid", "order-1042"), "The type and the key differ"),
        (("paid", None), ("paid", "order-1042"), "Only one has a key"),
        (("paid", "order-1043"), ("paid", "order-1042"), None),
        (("paid", "104"), ("paid", "order-1042"), None),
        (("paid", None), ("shipped", None), None),
    ],
)
def test_a_near_miss_is_told_from_another_things_event(sent, awaited, difference):
    event, wait = QueuedEvent(type=sent[0], key=sent[1]), Waiting("then", type=awaited[0], key=awaited[1])

    assert events.difference(event, wait) == difference


def test_a_queued_event_and_the_unit_that_it_missed_link_to_each_other(admin_client, staff):
    meant, other = paused(key="order-1042"), paused(key="order-7")
    workflows.trigger("ping", key="1042")
    drain()
    event = QueuedEvent.objects.get()

    of_event, of_unit = (admin_client.get(url(row)).text for row in (event, meant))

    assert (url(meant) in of_event, url(other) in of_event, "The key differs" in of_event) == (True, False, True)
    assert (url(event) in of_unit, url(event) in admin_client.get(url(other)).text) == (True, False)
    assert run(f"workflows show {meant.pk} --json").json()["queued_events"][0]["why"] == "The key differs"
    assert "order-1042" not in staff("view_queuedevent").get(url(event)).text
    assert "ping (1042)" not in staff("view_workunit").get(url(meant)).text


def test_units_on_an_events_key_are_found_however_old_they_are(monkeypatch):
    monkeypatch.setattr(events, "LOOKED_AT", 1)
    waiting, ended = paused(key="k"), paused(key="other", id="k")
    ended.cancel()
    paused(key="newest")
    workflows.trigger("pong", key="k")
    drain()

    assert dict(events.units_near(QueuedEvent.objects.get())) == {waiting: "The type differs", ended: "It is cancelled"}


def test_a_unit_says_when_its_step_is_tried_again(admin_client):
    unit = workflows.start(Persistent())
    workflows.trigger("ping")
    drain(raise_errors=False)

    for text in (admin_client.get(url(unit)).text, admin_client.get(url(WorkUnit)).text, run("workflows list").out):
        assert "another try, " in text
