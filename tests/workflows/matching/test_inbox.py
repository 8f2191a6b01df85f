"""Matching keeps its order, and keeps going, whatever else happens to the inbox."""

import json
import threading
from dataclasses import dataclass

import pytest
from django.db import connection, transaction

import workflows
from logging_json.testing import capture
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain, now
from tests.site.workflows import Listener, note, notes
from tests.support.shifts import BareShift
from tests.support.vendors import needs_row_locks
from tests.workflows.helpers import fresh, started
from workflows import Work, inbox, inform, trigger
from workflows.matching import addressees, ends
from workflows.matching.matcher import Matcher
from workflows.models import QueuedEvent, WorkUnit
from workflows.running.changes import Changes

pytestmark = pytest.mark.django_db


def test_a_message_that_cannot_be_matched_is_postponed_alone():
    unit = started(Listener(times=2))
    trigger("ping", 1)
    inbox.post({"unknown": 1})
    trigger("ping", 2)
    with capture() as lines:
        advance(31)

    assert (fresh(unit).status, notes("heard")) == ("completed", [1, 2])
    assert [line["log.level"].upper() for line in lines.events("mail.failed")] == ["ERROR"] * 2
    assert len(lines.events("matching.retried")) == 2
    assert Job.objects.get().state == Job.State.WAITING


def test_a_pass_claims_the_step_that_it_resumes():
    unit = started(Listener())
    trigger("ping", 1)
    [(job, resumed)] = Matcher().match(BareShift("workflows"), 1).claimed

    stored = Job.objects.running().get()
    assert (job.id, job.claim, job.ref, job.tries, resumed) == (stored.pk, stored.claim, unit.job_ref, 0, unit)


def test_keys_that_a_newer_version_put_in_a_message_are_ignored():
    started(Listener())
    trigger("ping", 1)
    job = Job.objects.get()
    Job.objects.update(payload=json.dumps(json.loads(job.payload) | {"newer": 1}))
    drain()

    assert notes("heard") == [1]


@dataclass
class Either(Work):
    number: int

    def start(self):
        return self.pause_for("own", key=self.number, then=self.own).or_for("all", then=self.all)

    def own(self):
        return self.start() if self.number == 0 else None

    def all(self):
        note("all", self.number)


def test_a_unit_that_pauses_after_its_page_was_read_gets_the_event(monkeypatch):
    monkeypatch.setattr(inbox, "UNITS_AT_ONCE", 2)
    monkeypatch.setattr(inbox, "UNITS_PER_MESSAGE", 2)
    for number in range(2):
        started(Either(number))
    for number in range(2):
        trigger("own", key=number)
    trigger("all")
    drain()

    assert (notes("all"), QueuedEvent.objects.count()) == ([0], 0)


@dataclass
class Race(Work):
    child: int

    def start(self):
        pause = self.pause_for(WorkUnit.objects.get(pk=self.child), then=self.ended, on_failure=self.ended)
        return pause.or_for("word", then=self.told).or_after(1000, then=self.late)

    def ended(self):
        note("won", "end")

    def told(self):
        note("won", "event")

    def late(self):
        note("won", "time")


@pytest.mark.parametrize("first", ["event", "end"])
def test_of_an_end_and_an_event_the_earlier_wins(first):
    child = started(Listener())
    started(Race(child.pk))
    for happen in [lambda: trigger("word"), child.cancel][:: 1 if first == "event" else -1]:
        happen()
    drain()

    assert (notes("won"), QueuedEvent.objects.count()) == ([first], first == "end")


def test_a_failure_is_dated_by_when_it_happened():
    child = started(Listener())
    parent = started(Race(child.pk))
    changes = Changes()
    changes.fail(child, "broken")
    changes.write()

    assert ends.find(parent.branches)[child.job_ref]["at"] == changes.now.timestamp() < now().timestamp()


@needs_row_locks
@pytest.mark.django_db(transaction=True)
def test_an_open_discard_holds_up_only_its_own_events():
    trigger("ping", 1, key="held")
    drain()
    held, done = threading.Event(), threading.Event()

    def discard_and_roll_back():
        with transaction.atomic():
            QueuedEvent.objects.all().discard()
            held.set()
            done.wait(60)
            transaction.set_rollback(True)
        connection.close()

    thread = threading.Thread(target=discard_and_roll_back)
    thread.start()
    held.wait(60)
    trigger("ping", 2, key="held")
    trigger("ping", 3, key="free")
    for key in ("held", "free"):
        workflows.start(Listener(key=key))
    drain()
    meanwhile = notes("heard")
    done.set()
    thread.join()
    drain()

    assert (meanwhile, notes("heard")) == ([3], [3, 1])


def test_informing_many_units_takes_several_messages_and_counts_its_id_once(monkeypatch):
    monkeypatch.setattr(inbox, "UNITS_AT_ONCE", 2)
    monkeypatch.setattr(inbox, "UNITS_PER_MESSAGE", 2)
    monkeypatch.setattr(addressees, "STATES_AT_ONCE", 1)
    for _ in range(5):
        started(Listener(times=2))
    for data in (1, 2):
        inform("ping", data, id="once")
        assert Job.objects.count() == 3
        drain()

    assert (notes("heard"), Job.objects.count()) == ([1] * 5, 0)
