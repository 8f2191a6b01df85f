from dataclasses import dataclass
from datetime import timedelta

import pytest

import workflows
from pulling import Poll
from pulling.models import PollState
from pulling.testing import respond
from scheduled_actions.engine import pruning
from scheduled_actions.models import Execution, Job
from scheduled_actions.testing import advance, drain, now
from tests.site.feeds import Recording, is_ready
from tests.site.marks import mark, marks
from tests.site.workflows import Caller, Fragile, Holder, Listener, note, notes
from tests.workflows.helpers import DAY, fresh, started, timeline
from workflows import Work, inbox, trigger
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


@dataclass
class Download(Work):
    def start(self):
        poll = Poll(Recording.request("/export")).until_true(is_ready).static_delay(10)
        return self.pause_for(poll.execute(), then=self.ready)

    def ready(self, event):
        if not marks("mended"):
            raise RuntimeError("not yet")
        note("downloaded", event.data.json())


def test_a_polls_response_is_kept_while_a_failed_unit_needs_it_and_others_are_pruned(monkeypatch):
    monkeypatch.setattr(pruning, "BATCH", 2)
    with respond({"/export": {"ready": True}}):
        *_, unwanted = [started(Download()) for _ in range(4)]
    unwanted.cancel()
    advance(31 * DAY)
    assert PollState.objects.count() == 3

    mark("mended")
    WorkUnit.objects.retry()
    advance(1)
    assert (notes("downloaded"), PollState.objects.count()) == ([{"ready": True}] * 3, 0)


@dataclass
class Waiter(Work):
    unit: int

    def start(self):
        return self.pause_for(WorkUnit.objects.get(pk=self.unit), then=self.done)

    def done(self): ...


def test_a_unit_is_kept_while_one_that_failed_waiting_for_it_may_be_retried():
    trigger("ping")
    child = started(Fragile())
    parent = started(Waiter(child.pk))
    assert parent.status == "failed"
    child.retry()
    drain()
    advance(31 * DAY)

    parent.retry()
    drain()
    assert fresh(parent).status == "completed"


@dataclass
class WaiterOrEvent(Waiter):
    def start(self):
        return super().start().or_for("hurry", then=self.hurried)

    def hurried(self):
        raise RuntimeError("a bad event")


def failed_on_an_event_long_ago():
    """Return a unit that failed on an event, and whose awaited child then ended more than `HISTORY` ago."""
    child = started(Listener())
    parent = started(WaiterOrEvent(child.pk))
    trigger("hurry")
    drain(raise_errors=False)
    trigger("ping")
    advance(31 * DAY)
    return parent


def test_a_unit_is_kept_while_one_that_failed_on_an_event_may_wait_for_it_again():
    parent = failed_on_an_event_long_ago()

    assert parent.retry(without_event=True)
    drain(raise_errors=False)
    assert (fresh(parent).status, parent.error) == ("completed", "")


def test_a_unit_is_kept_while_one_that_failed_on_an_event_tries_that_event_again():
    parent = failed_on_an_event_long_ago()
    assert parent.retry()
    pruning.prune()
    drain(raise_errors=False)

    assert parent.retry(without_event=True)
    drain(raise_errors=False)
    assert (fresh(parent).status, parent.error) == ("completed", "")


def test_an_end_that_has_not_been_matched_yet_is_kept():
    unit = started(Caller(failures=1, tries=1))
    long_ago = now() - timedelta(days=31)
    Job.objects.all().delete()
    Execution.objects.update(status="completed", result="paid", ended_at=long_ago, aged_from=long_ago)
    pruning.prune()

    inbox.post(inbox.end_payload(unit.branches[0]["key"]))
    drain()
    assert notes("paid") == ["paid"]
