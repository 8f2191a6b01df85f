from dataclasses import dataclass

import pytest

import workflows
from scheduled_actions.testing import advance, drain
from tests.site.marks import mark, marks
from tests.site.workflows import Listener, notes
from workflows import Work, inbox, inform, lane, trigger
from workflows.matching.delivery import Delivery
from workflows.models import WorkUnit

pytestmark = pytest.mark.django_db
MANY = 150


@dataclass
class Member(Work):
    """The twentieth to be resumed brings other work along: a new unit, and an event for those of another group."""

    group: str = "many"

    def start(self):
        pause = self.pause_for("go", key=self.group, then=self.go)
        return pause.or_after(60, then=self.go) if self.group == "many" else pause

    def go(self):
        mark("step", group=self.group)
        if len(marks("step")) == 20:
            workflows.start(Busy(1))
            trigger("go", key="some")


@dataclass
class Follower(Member):
    """Waits for a unit to end, and perhaps for an event too."""

    leader: int = 0
    alone: bool = True

    def start(self):
        pause = self.pause_for(WorkUnit.objects.get(pk=self.leader), then=self.go)
        return pause if self.alone else pause.or_for("never", then=self.go)


@dataclass
class Busy(Work):
    steps: int

    def start(self):
        mark("step", group="busy")
        self.steps -= 1
        trigger("again")
        return self.pause_for("again", then=self.start) if self.steps else None


def last_place(group):
    return max(place for place, each in enumerate(marks("step")) if each.group == group)


@pytest.fixture(autouse=True)
def _small_batches(monkeypatch):
    monkeypatch.setattr(lane.WorkflowLane, "batch", 4)
    monkeypatch.setattr(lane.lanes, "LOOKAHEAD", 1000)  # Or a slow machine would make the batches smaller still.
    monkeypatch.setattr(inbox, "UNITS_AT_ONCE", 40)
    monkeypatch.setattr(inbox, "UNITS_PER_MESSAGE", 80)


@pytest.mark.parametrize(
    "resume", [lambda: trigger("go", key="many"), lambda: inform("go", key="many"), lambda: advance(60)]
)
def test_units_that_are_resumed_together_hold_up_no_others(resume):
    for group in ["many"] * MANY + ["some"] * 15:
        workflows.start(Member(group))
    drain()
    resume()
    drain()

    assert len(marks("step")) == MANY + 15 + 1
    assert last_place("busy") < 40
    assert last_place("some") < 60


@pytest.mark.parametrize("alone", [True, False])
def test_units_that_wait_for_one_other_hold_up_no_others_when_it_ends(alone):
    leader = workflows.start(Listener())
    for _ in range(MANY):
        workflows.start(Follower(leader=leader.pk, alone=alone))
    drain()
    trigger("ping")
    drain()

    assert len(marks("step")) == MANY + 1
    assert last_place("busy") < 20 + inbox.UNITS_PER_MESSAGE < MANY  # It was started by the twentieth.


def test_a_unit_that_is_always_ready_does_not_starve_a_fan_out(monkeypatch):
    monkeypatch.setattr(lane, "LOOK_FOR_FAN_OUT", 0)
    for _ in range(19):
        workflows.start(Member())
    drain()
    workflows.start(Busy(60))
    trigger("go", key="many")
    drain()

    assert last_place("many") < 50


def test_units_that_pause_again_during_a_fan_out_leave_nothing_for_each_pass_to_read_again(monkeypatch):
    for _ in range(40):
        workflows.start(Listener(times=2))
    drain()
    deferred, run = [], Delivery.run
    monkeypatch.setattr(Delivery, "run", lambda delivery: deferred.append(run(delivery)) or deferred[-1])
    monkeypatch.setattr(inbox, "UNITS_AT_ONCE", 4)
    trigger("ping", "first")
    drain()

    assert (notes("heard"), max(deferred)) == (["first"] * 40, 0)
