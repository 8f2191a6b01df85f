from dataclasses import dataclass
from datetime import datetime

import pytest
from django.db import transaction

import workflows
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.marks import marks
from tests.site.workflows import Fragile, Holder, Listener, Persistent, note, notes
from tests.support.signals import hearing
from tests.workflows.helpers import DAY, fresh, started, timeline
from workflows import Work, signals, trigger
from workflows.models import QueuedEvent

pytestmark = pytest.mark.django_db
NAMES = {"Holder": Holder, "datetime": datetime, "note": note, "transaction": transaction}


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
        return eval(self.how, {"self": self, **NAMES})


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
