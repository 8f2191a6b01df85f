import pytest

import workflows
from scheduled_actions.testing import advance
from tests.site.workflows import Fragile, Holder, Listener
from tests.workflows.helpers import DAY, started, timeline
from workflows import trigger
from workflows.models import TimelineEntry, WorkUnit

pytestmark = pytest.mark.django_db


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
