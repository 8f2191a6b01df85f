import asyncio
from dataclasses import dataclass

import pytest

import workflows
from pulling import Feed, Poll
from pulling.models import PollState
from pulling.testing import respond
from scheduled_actions import batch
from scheduled_actions.models import Execution, Job
from scheduled_actions.testing import advance, drain
from tests.site.marks import marks
from tests.site.workflows import Caller, Fragile, Holder, Listener, Parent, Poller, charge, note, notes
from tests.workflows.helpers import fresh, started
from workflows import Work, trigger
from workflows.models import Wait, WorkUnit
from workflows.running import abandoning

pytestmark = pytest.mark.django_db


def test_a_call_gives_its_result_to_the_next_step_and_keeps_one_key_over_its_tries():
    unit = started(Caller(failures=1, tries=1))
    assert str(unit.waits[0]) == f"execution #{Execution.objects.get().pk}"
    advance(10)

    assert (fresh(unit).status, notes("paid")) == ("completed", [{"charged": 5}])
    assert [each.key for each in marks("charged")] == [marks("charged")[0].key] * 2
    assert (Job.objects.count(), Wait.objects.count()) == (0, 0)


@dataclass
class Importer(Work):
    def start(self):
        with batch("import") as members:
            Poll(bool).until_true(bool).static_delay(60).execute()
        return self.pause_for(members, then=self.start)


def test_a_batch_that_a_unit_waits_for_is_named_as_people_know_it():
    (wait,) = started(Importer()).waits
    assert str(wait) == f"batch #{wait.pk}"


def test_two_calls_have_different_keys():
    started(Caller())
    started(Caller())

    assert len({each.key for each in marks("charged")}) == 2


def test_a_failed_call_goes_to_on_failure():
    unit = started(Caller(failures=1, recovers=True))

    assert (unit.status, notes("declined")) == ("completed", [["failed", "RuntimeError: declined"]])


def test_a_failed_call_fails_its_unit_and_a_retry_makes_only_the_call_again():
    unit = started(Caller(failures=1))
    assert unit.status == "failed"
    assert "ended as failed. RuntimeError: declined" in unit.error

    unit.retry()
    drain()
    assert (fresh(unit).status, notes("started"), notes("paid")) == ("completed", [None], [{"charged": 5}])
    assert [each.key for each in marks("charged")] == [marks("charged")[0].key] * 2


@pytest.mark.parametrize("end", [lambda unit: unit.cancel(), lambda unit: trigger("withdrawn")])
def test_a_call_that_is_no_longer_wanted_is_cancelled(end):
    end(started(Caller(failures=1, tries=1)))
    advance(60)

    assert (Execution.objects.get().status, len(marks("charged")), notes("paid")) == ("cancelled", 1, [])


@pytest.mark.usefixtures("still_clock")
def test_a_unit_waits_for_a_poll():
    unit = started(Poller(ready_at=3))
    advance(19)
    assert fresh(unit).status == "paused"

    advance(1)
    assert (fresh(unit).status, notes("ready")) == ("completed", [{"count": 3, "ready": True}])


def test_a_poll_that_times_out_fails_its_unit():
    unit = started(Poller(ready_at=99))
    advance(200)

    assert fresh(unit).status == "failed"
    assert "ended as timed_out" in unit.error


@pytest.mark.parametrize("end", [lambda unit: unit.cancel(), lambda unit: trigger("withdrawn", key=unit.pk)])
def test_a_poll_is_cancelled_when_its_last_unit_stops_waiting(end):
    first, second = (started(Poller(poll_id="shared")) for _ in range(2))
    end(first)
    drain()
    assert PollState.objects.get().status == "polling"

    end(second)
    drain()
    assert PollState.objects.get().status == "cancelled"


@dataclass
class Watcher(Work):
    execution: int

    def start(self):
        return self.pause_for(Execution.objects.get(pk=self.execution), then=self.ended)

    def ended(self, event):
        note("ended", event.data)


def test_a_unit_may_wait_for_an_execution_that_has_ended_already():
    execution = Execution.objects.call(charge, {"amount": 1})
    drain()

    assert (started(Watcher(execution.pk)).status, notes("ended")) == ("completed", [{"charged": 1}])


@pytest.mark.usefixtures("still_clock")
def test_cancelling_a_unit_spares_an_execution_and_a_unit_that_it_only_waited_for():
    execution = Execution.objects.call(charge, {"amount": 1, "failures": 1}, retry=workflows.Retry(delay=10))
    child = started(Listener())
    started(Watcher(execution.pk)).cancel()
    started(Parent(child.pk)).cancel()

    assert (fresh(execution).status, fresh(child).status) == ("queued", "paused")


@pytest.mark.parametrize("already", [True, False])
@pytest.mark.parametrize(
    ("work", "status"), [(Listener(), "completed"), (Fragile(), "failed"), (Listener(), "cancelled")]
)
def test_units_hear_how_another_unit_ended(work, status, already):
    child = started(work)
    parents = [] if already else [started(Parent(child.pk)) for _ in range(2)]
    child.cancel() if status == "cancelled" else trigger("ping")
    drain(raise_errors=False)
    parents = parents or [started(Parent(child.pk)) for _ in range(2)]

    assert [fresh(parent).status for parent in parents] == ["completed"] * 2
    assert notes("child") == [[status, fresh(child).state]] * 2


def test_a_unit_hears_that_the_unit_it_waits_for_was_deleted():
    child = started(Listener())
    started(Parent(child.pk))
    queued = workflows.start(Holder())
    WorkUnit.objects.filter(pk__in=[child.pk, queued.pk]).delete()
    drain()

    assert (notes("child"), Job.objects.count(), Wait.objects.count()) == ([["deleted", None]], 0, 0)


def test_deleting_a_unit_that_was_read_before_it_was_watched_wakes_its_parent():
    child = started(Listener())
    started(Parent(child.pk))
    child.delete()
    drain()

    assert notes("child") == [["deleted", None]]


def test_a_late_abandon_spares_a_poll_that_has_a_new_waiter():
    refs = [started(Poller()).branches[0]["key"]]
    abandoning.abandon_when_free(refs)
    assert Job.objects.filter(ref__in=refs).exists()

    Wait.objects.all().delete()
    abandoning.abandon_when_free(refs)
    assert not Job.objects.filter(ref__in=refs).exists()


def test_drain_does_not_raise_an_error_that_on_failure_handles():
    workflows.start(Caller(failures=9, recovers=True))
    drain()
    assert len(notes("declined")) == 1

    workflows.start(Caller(failures=9))
    with pytest.raises(RuntimeError, match="declined"):
        drain()


class Exports(Feed):
    pass


def is_ok(response):
    return response.status == 200


@dataclass
class Exporting(Work):
    def start(self):
        poll = Poll(Exports.request("https://example.com/export")).until_true(is_ok).static_delay(10)
        return self.pause_for(poll.execute(), then=self.ready)

    def ready(self, event):
        note("size", len(event.data.content))


def test_a_polled_request_gives_its_whole_response_to_the_step_alone():
    with respond({"/export": b"x" * 1_500_000}):
        unit = started(Exporting())

    assert (notes("size"), unit.timeline.last().event.data) == ([1_500_000], None)


async def nap(seconds):
    await asyncio.sleep(seconds)


@dataclass
class Napping(Work):
    seconds: float
    patience: float

    def start(self):
        return self.call(
            nap, seconds=self.seconds, timeout=self.patience, queue="heavy", then=self.ended, on_failure=self.ended
        )

    def ended(self, event):
        note("ended", event.status)


@pytest.mark.parametrize(("work", "status"), [(Napping(0, 60), "completed"), (Napping(1000, 0.1), "timed_out")])
def test_a_call_may_be_async_and_keeps_to_its_queue_and_its_timeout(work, status, settings):
    settings.PACELINE = {"QUEUES": ["default"]}
    assert started(work).status == "paused"

    settings.PACELINE = {"QUEUES": ["heavy"]}
    drain()
    assert notes("ended") == [status]
