import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from copy import deepcopy
from html import unescape
from threading import Barrier

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection, connections

import workflows
from scheduled_actions.admin import once
from scheduled_actions.engine import db, pruning
from scheduled_actions.models import ActionInstance, Execution, SentForm
from scheduled_actions.testing import advance, drain, now
from tests.operating.commands import run
from tests.operating.pages import notices, url
from tests.operating.scene import register
from workflows.models import QueuedEvent


def hidden(page):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', page.text)
    return {name: unescape(value) for name, value in found}


def send(client, page, **fields):
    return client.post(page.wsgi_request.get_full_path(), hidden(page) | fields, follow=True)


def test_a_button_acts_once_for_its_page_and_repeats_its_answer(admin_client):
    instance = register("<b>", concurrency="allow")
    fields = hidden(admin_client.get(url(ActionInstance)))

    first, second = (notices(admin_client.post(url(instance, "execute"), fields, follow=True)) for _ in range(2))

    assert second == [once.REPEATED, *first]
    assert (Execution.objects.count(), LogEntry.objects.count()) == (1, 1)
    admin_client.post(url(instance, "execute"), hidden(admin_client.get(url(ActionInstance))))
    admin_client.post(url(instance, "disable"), fields)
    assert Execution.objects.count() == 2
    assert not ActionInstance.objects.get().enabled


@pytest.mark.database
def test_sendings_at_the_same_moment_act_once(transactional_db, admin_client):
    instance, together = register(concurrency="allow"), Barrier(4)
    fields = hidden(admin_client.get(url(instance)))

    def press(client):
        together.wait()
        with closing(connections["default"]):
            return client.post(url(instance, "execute"), fields).status_code

    clients = [type(admin_client)() for _ in range(4)]
    for client in clients:
        client.cookies = deepcopy(admin_client.cookies)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(press, clients)) == [302] * 4
    assert Execution.objects.count() == 1


def test_a_form_that_is_loaded_again_from_its_address_is_the_same_form_until_it_is_changed(admin_client):
    address = admin_client.get(url(QueuedEvent, "send")).url

    for key in ("ann", "ann", "bob"):
        send(admin_client, admin_client.get(address), type="pay", key=key, queue="on")
    send(admin_client, admin_client.get(url(QueuedEvent, "send"), follow=True), type="pay", key="bob", queue="on")
    drain()

    assert sorted(QueuedEvent.objects.values_list("key", flat=True)) == ["ann", "bob", "bob"]


def test_a_question_that_is_loaded_again_is_the_same_form(admin_client):
    instance = register()
    button = hidden(admin_client.get(url(instance)))

    for _ in range(2):
        instance.execute()
        send(admin_client, admin_client.post(url(instance, "cancel"), button), sure="yes")

    assert [each.status for each in Execution.objects.order_by("pk")] == ["cancelled", "queued"]


def test_a_refused_form_is_refused_again(admin_client):
    page = admin_client.get(url(QueuedEvent, "send"), follow=True)
    for _ in range(2):
        assert list(send(admin_client, page, type="@ended").context["form"].errors) == ["type"]


def test_a_form_that_was_cut_short_is_not_run_again_and_is_forgotten_in_the_end(admin_client):
    instance = register(concurrency="allow")
    fields = hidden(admin_client.get(url(instance)))
    admin_client.post(url(instance, "execute"), fields, follow=True)
    SentForm.objects.update(led_to="", messages=[], sent_at=pruning.ago(60))

    assert once.UNFINISHED in notices(admin_client.post(url(instance, "execute"), fields, follow=True))[0]
    assert Execution.objects.count() == 1
    advance(8 * 86_400)
    pruning.prune()
    assert not SentForm.objects.exists()


def test_an_event_sent_by_hand_under_the_providers_id_counts_once(admin_client):
    admin_client.post(url(QueuedEvent, "send"), {"type": "paid", "id": "evt_1", "queue": "on"})
    workflows.trigger("paid", id="evt_1")
    drain()

    assert QueuedEvent.objects.get().event_id == "evt_1"


@pytest.mark.skipif(not db.has_one_writer(), reason="Only SQLite has one writer.")
def test_a_cancel_behind_an_open_write_says_so_and_can_be_tried_again(transactional_db, admin_client, monkeypatch):
    monkeypatch.setattr(once, "WAIT_FOR_A_WRITER", 0)
    execution = register().execute()
    Execution.objects.update(status="running", started_at=now())
    question = admin_client.post(url(execution, "cancel"), hidden(admin_client.get(url(execution))))

    with closing(sqlite3.connect(connection.settings_dict["NAME"])) as action:
        action.execute("BEGIN IMMEDIATE")
        refusal = send(admin_client, question, sure="yes")
        with db.backend().waiting_for_a_writer(0):
            assert admin_client.get(url(execution.instance)).status_code == 200
            command = run(f"actions cancel --execution {execution.pk}")
            answer = admin_client.post(f"/api/scheduledActions/executions/{execution.pk}/cancel")

    assert (refusal.status_code, answer.status_code, command.code) == (503, 503, 1)
    for text in (refusal.text, answer.text, command.err):
        assert "one transaction write at a time" in text
        assert f"Running now: {execution}." in text
    send(admin_client, refusal)
    assert Execution.objects.get().status == "cancelled"
