import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest
from django.db import transaction

import workflows
from logging_json import Logger, log_context
from logging_json.testing import capture
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain, now
from tests.site.marks import marks
from tests.site.models import Country, Ticket, Write
from tests.site.workflows import Fragile, Holder, Listener, Persistent, note, notes
from tests.workflows.helpers import fresh, hearing, started
from workflows import Work, signals, trigger
from workflows.models import QueuedEvent, TimelineEntry, Wait, WorkUnit
from workflows.work import works

pytestmark = pytest.mark.django_db
DAY = 86_400


def timeline(unit):
    return [(entry.step, entry.outcome, entry.event and entry.event.data) for entry in unit.timeline.all()]


def test_a_unit_runs_pauses_and_completes():
    unit = workflows.start(Listener(times=2))
    assert (unit.status, unit.step, unit.work) == ("running", "start", Listener(times=2))

    trigger("ping", "a")
    drain()
    assert (fresh(unit).status, unit.step, unit.work) == ("paused", "heard", Listener(times=1))

    trigger("ping", "b")
    drain()
    assert (fresh(unit).status, unit.event, Job.objects.count()) == ("completed", None, 0)
    assert timeline(unit) == [("start", "paused", None), ("heard", "paused", "a"), ("heard", "completed", "b")]


def test_a_start_that_is_rolled_back_never_runs():
    with transaction.atomic():
        workflows.start(Holder())
        transaction.set_rollback(True)

    assert (WorkUnit.objects.count(), Job.objects.count()) == (0, 0)


def test_a_second_start_with_an_id_returns_the_first_unit():
    first = started(Holder(1), id=7)

    assert workflows.start(Holder(2), id="7") == first
    assert workflows.start(Holder(2), id="7").work == Holder(1)
    assert not Job.objects.exists()
    assert workflows.start(Holder(), id="a") != workflows.start(Holder(), id="A")
    with pytest.raises(ValueError, match="another class"):
        workflows.start(Listener(), id=7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Write.objects.create(),
        lambda: Ticket.objects.create(id=uuid.uuid4().hex.upper()),
        lambda: Country.objects.create(code="007"),
    ],
)
def test_a_subject_may_have_any_kind_of_key(make):
    subject = make()
    unit = started(Holder(), subject=subject)
    started(Holder())
    stored = type(subject).objects.get()

    assert unit.subject == stored
    assert list(WorkUnit.objects.about(stored)) == [unit]
    stored.delete()
    assert unit.subject is None


@pytest.mark.parametrize(
    ("work", "options", "named"),
    [
        (Holder, {}, "work"),
        (Work(), {}, "start"),
        (Holder(), {"id": ""}, "id"),
        (Holder(), {"subject": Write()}, "subject"),
    ],
)
def test_a_bad_start_is_refused(work, options, named):
    with pytest.raises(ValueError, match=named):
        workflows.start(work, **options)


@dataclass
class Napper(Work):
    until: datetime

    def start(self):
        return self.sleep(timedelta(hours=1), then=self.rested)

    def rested(self):
        note("woke", (self.until - now()).total_seconds())
        return self.sleep(DAY, then=self.start).or_at(self.until, then=self.due)

    def due(self, event):
        note("woke", (self.until - now()).total_seconds())


def test_a_unit_wakes_at_its_first_time():
    advance(0)
    unit = started(Napper(now() + timedelta(hours=3)))
    advance(2 * DAY)

    assert notes("woke") == [pytest.approx(7200, abs=30), 0]
    assert fresh(unit).status == "completed"


def test_a_time_in_the_past_is_due_at_once():
    unit = started(Napper(now() - timedelta(days=1)))
    advance(3600)

    assert fresh(unit).status == "completed"


def test_a_step_that_raises_changes_nothing_and_can_be_retried():
    unit = started(Fragile())
    with hearing(signals.unit_failed) as failed:
        trigger("ping", "kept")
        with pytest.raises(RuntimeError, match="not yet"):
            drain()
        drain()

    assert (fresh(unit).status, unit.step, unit.event.data, unit.work.seen) == ("failed", "handle", "kept", 0)
    assert "not yet" in unit.error
    assert "Traceback" in unit.error
    assert (notes("handled"), QueuedEvent.objects.count()) == ([], 0)
    assert [(each["sender"], each["unit"], each["step"]) for each in failed] == [(Fragile, unit, "handle")]

    assert (unit.retry(), unit.retry()) == (True, False)
    drain()
    assert (fresh(unit).status, unit.error, unit.work.seen) == ("completed", "", 1)
    assert (notes("handled"), QueuedEvent.objects.count()) == (["kept"], 1)
    assert [outcome for _, outcome, _ in timeline(unit)] == ["paused", "failed", "retried", "completed"]


@pytest.mark.parametrize(("failures", "status"), [(2, "completed"), (3, "failed")])
def test_a_step_is_tried_again_by_its_class_rule(failures, status):
    trigger("ping", "kept")
    unit = workflows.start(Persistent(failures))
    advance(29, raise_errors=False)
    assert (fresh(unit).status, len(marks("tried"))) == ("running", 2)

    advance(DAY, raise_errors=False)
    assert (fresh(unit).status, len(marks("tried"))) == (status, 3)


@dataclass
class Muddled(Work):
    how: str
    count: int = 0

    def start(self):
        return self.pause_for("ping", then=self.muddle)

    def muddle(self, event):
        note("muddled")
        event.data.clear()
        return eval(self.how)


@pytest.mark.parametrize(
    ("how", "said"),
    [
        ("'done'", "returned a str"),
        ("False", "returned a bool"),
        ("self.start", "returned a method"),
        ("self.start() and None", "did not return it"),
        ("self.start() and self.start()", "did not return it"),
        ("self.sleep(1, then=lambda: None)", "then must be"),
        ("self.sleep(1, then='start')", "then must be"),
        ("self.sleep(1, then=Holder().start)", "then must be"),
        ("self.sleep(-1, then=self.start)", "duration"),
        ("self.start().or_at(datetime(2030, 1, 1), then=self.start)", "time zone"),
        ("self.start().or_for('ping', then=self.start)", "already waits"),
        ("self.pause_for(7, then=self.start)", "type must be"),
        ("self.pause_for('a', then=self.start, on_failure=self.start)", "on_failure"),
        ("self.pause_for(self.work_unit, then=self.start)", "itself"),
        ("self.call(lambda: 1, then=self.start)", "module-level"),
        ("self.call(note, name={1}, then=self.start)", "keywords['name']"),
        ("setattr(self, 'count', 'many')", "Muddled.count"),
        ("setattr(self, 'cuont', 1)", "Muddled.cuont would be lost"),
        ("self.work_unit.cancel() and None", "cannot cancel its own unit"),
        ("transaction.set_rollback(True)", "TransactionManagementError"),
        ("__import__('sys').exit()", "SystemExit"),
    ],
)
def test_nonsense_fails_its_own_unit_and_keeps_the_event(how, said):
    unit, bystander = started(Muddled(how)), started(Listener())
    trigger("ping", ["kept"])
    drain(raise_errors=False)

    assert (fresh(unit).status, unit.event.data, notes("muddled")) == ("failed", ["kept"], [])
    assert said in unit.error.splitlines()[0]
    assert (fresh(bystander).status, notes("heard")) == ("completed", [["kept"]])


def test_an_async_step_is_refused_when_its_class_is_defined():
    with pytest.raises(ValueError, match=r"Eager\.start is async"):

        class Eager(Work):
            async def start(self):
                pass


def test_cancelling_ends_a_unit_wherever_it_is():
    trigger("ping")
    units = [started(Fragile()), started(Listener(patience=60)), workflows.start(Listener())]
    done = WorkUnit.objects.filter(pk=started(Holder()).pk)
    units.append(workflows.start(Listener()))

    assert (WorkUnit.objects.cancel(), units[0].cancel(), units[0].retry()) == (4, False, False)
    assert (Job.objects.count(), Wait.objects.count(), done.get().status) == (0, 0, "completed")
    trigger("ping")
    advance(100)
    assert [fresh(unit).status for unit in units] == ["cancelled"] * 4
    assert (notes("heard"), QueuedEvent.objects.count()) == ([], 1)


@dataclass
class Rival(Listener):
    def heard(self, event):
        WorkUnit.objects.filter(key="victim").cancel()


@pytest.mark.parametrize("crowd", [0, 1, 3])  # So that the two steps are claimed apart, and together.
def test_an_event_whose_unit_is_cancelled_before_its_step_goes_back_to_the_head_of_the_queue(crowd):
    started(Rival(key="first"))
    victim = started(Listener("victim"), id="victim")
    for _ in range(crowd):
        workflows.start(Holder())
    trigger("ping", key="first")
    trigger("ping", 1)
    trigger("ping", 2)
    drain()
    started(Listener("heir", times=2))

    assert (fresh(victim).status, notes("victim"), notes("heir")) == ("cancelled", [], [1, 2])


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


def test_a_renamed_step_is_flagged_and_an_alias_resumes_its_units(monkeypatch):
    units = [workflows.start(Listener(key=str(number))) for number in range(100)]
    drain()
    monkeypatch.setattr(Listener, "listened", Listener.heard, raising=False)
    monkeypatch.delattr(Listener, "heard")
    for number in range(50):
        trigger("ping", number, key=number)
    drain()

    assert WorkUnit.objects.missing_code() == {"tests.site.workflows.Listener.heard": 100}
    assert (fresh(units[0]).status, units[0].event.data, notes("heard")) == ("running", 0, [])

    monkeypatch.setattr(Listener, "step_aliases", {"heard": "listened"})
    for number in range(50, 100):
        trigger("ping", number, key=number)
    drain()
    assert (notes("heard"), WorkUnit.objects.missing_code()) == (list(range(100)), {})


@dataclass
class Renamed(Holder):
    aliases = ["old.workflows.Holder"]


def test_a_renamed_class_waits_for_its_alias(monkeypatch):
    unit = workflows.start(Holder(1))
    WorkUnit.objects.update(name="old.workflows.Holder")
    Job.objects.update(code="old.workflows.Holder.start")
    with monkeypatch.context() as patch:
        patch.delitem(works._aliases, "old.workflows.Holder")
        drain()
        assert (fresh(unit).status, unit.missing_code()) == ("running", ["old.workflows.Holder"])
    drain()

    assert (fresh(unit).status, unit.work) == ("completed", Renamed(1))
    assert list(WorkUnit.objects.of(Renamed)) == [unit]


def test_the_timeline_of_a_looping_unit_is_bounded(monkeypatch):
    monkeypatch.setattr(TimelineEntry, "KEPT", 5)
    for number in range(59):
        trigger("ping", number)
    unit = started(Listener(times=-1))

    assert [data for _, _, data in timeline(unit)] == [54, 55, 56, 57, 58]


def test_only_completed_and_cancelled_units_are_pruned():
    trigger("ping")
    kept = [started(Fragile()), started(Listener())]
    started(Holder(), id="again")
    started(Listener()).cancel()
    advance(29 * DAY)
    assert WorkUnit.objects.count() == 4

    advance(2 * DAY)
    assert list(WorkUnit.objects.order_by("pk")) == kept
    assert {entry.unit for entry in TimelineEntry.objects.all()} == set(kept)
    assert workflows.start(Holder(), id="again").status == "running"


@dataclass
class Talker(Listener):
    def heard(self, event):
        Logger("site").info("heard")


@pytest.mark.parametrize("queued", [True, False])
def test_log_context_follows_the_start_and_the_event_into_the_step(queued):
    with log_context(order="7", by="shop"):
        unit = workflows.start(Talker())
    if not queued:
        drain()
    with log_context(by="bank"):
        trigger("ping")
    with capture("INFO") as lines:
        drain()

    assert lines.messages == ["heard", f"{unit}: completed"]
    assert lines[0]["labels"].items() >= {"order": "7", "by": "bank", "unit": str(unit.pk), "step": "heard"}.items()
    assert lines.events("unit.ended")[0]["event.outcome"] == "success"
