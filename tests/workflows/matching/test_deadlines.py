from dataclasses import dataclass
from datetime import datetime, timedelta

import pytest

from scheduled_actions import testing
from scheduled_actions.testing import advance, drain, now
from tests.site.workflows import Listener, note, notes
from tests.support.signals import hearing
from tests.workflows.helpers import DAY, fresh, queued, started
from workflows import Work, signals, trigger

pytestmark = pytest.mark.django_db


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


@pytest.mark.usefixtures("still_clock")
def test_a_queued_event_expires_with_a_signal():
    with hearing(signals.event_expired) as expired:
        trigger("ping", "brief", expires=60)
        trigger("ping", "lasting")
        advance(59)
        assert (queued(), expired) == (["brief", "lasting"], [])
        advance(2)

    assert (queued(), [each["event"].data for each in expired]) == (["lasting"], ["brief"])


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
