"""Units outlive changes to their code."""

from dataclasses import dataclass, field

import pytest
from django.apps import apps

import workflows
from pulling.models import PollState
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Holder, Listener, Parent, Poller, notes
from tests.workflows.helpers import fresh, started
from workflows import Work, inbox, trigger
from workflows.models import WorkUnit
from workflows.work import works

pytestmark = pytest.mark.django_db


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Grown(Work):
    old: int
    plain: int = 3
    made: list[int] = field(default_factory=lambda: [4])

    def start(self):
        return self.pause_for("ping", then=self.start)


def test_a_unit_stored_by_other_versions_of_its_class_goes_on():
    unit = workflows.start(Grown(old=1))
    WorkUnit.objects.update(state={"old": 2, "unknown": 5})
    drain()

    assert (fresh(unit).status, unit.state) == ("paused", {"old": 2, "plain": 3, "made": [4], "unknown": 5})


def test_stored_state_that_no_longer_fits_fails_the_unit_by_name():
    unit = workflows.start(Listener())
    WorkUnit.objects.update(state={"times": "many"})
    drain(raise_errors=False)

    assert fresh(unit).status == "failed"
    assert "Listener.times cannot be read" in unit.error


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


def test_a_cluster_without_pulling_leaves_a_poll_to_others(monkeypatch):
    unit, real = started(Poller(ready_at=2)), apps.get_model

    def get_model(label, *more, **keywords):
        return real("gone.model" if label == "pulling.pollstate" else label, *more, **keywords)

    with monkeypatch.context() as patch:
        patch.setattr(apps, "get_model", get_model)
        inbox.post({"unit": unit.pk})
        advance(60)
    assert (fresh(unit).status, PollState.objects.get().status) == ("paused", "succeeded")

    advance(30)
    assert fresh(unit).status == "completed"
