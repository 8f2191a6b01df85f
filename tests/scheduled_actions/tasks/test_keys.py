import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from scheduled_actions import Concurrency
from scheduled_actions.engine import lanes
from scheduled_actions.models import Job
from scheduled_actions.running.tasks import keys
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import statuses
from tests.site.queued import began, flaky, note
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


def admit():
    lanes.named(keys.KeyLane.name).serve(BareShift(keys.KeyLane.name))


def test_a_key_is_held_through_retries_and_belongs_to_one_task():
    flaky.using(key="k").enqueue("first", failures=1)
    flaky.using(key="k", priority=-5, queue="fast").enqueue("second")
    flaky.using(key="K").enqueue("other key")
    note.using(key="k").enqueue("other task")
    drain()
    assert began() == ["first", "other key", "other task"]
    advance(10)
    assert began()[3:] == ["first", "second"]


def test_the_turn_passes_on_however_a_run_ends():
    keyed = flaky.using(key=7)
    keyed.enqueue("fails", failures=9)
    waiting, holder = keyed.enqueue("cancelled while held"), keyed.using(delay=1000).enqueue("cancelled in its turn")
    flaky.using(key="7").enqueue("last")
    drain()
    waiting.cancel()
    advance(100, raise_errors=False)
    assert began() == ["fails"] * 3
    holder.cancel()
    drain()
    assert statuses() == ["failed", "cancelled", "cancelled", "completed"]


def test_reject_goes_by_the_key_alone():
    unique = note.using(key="k", concurrency=Concurrency.REJECT)
    unique.using(delay=10).enqueue("a"), unique.enqueue("b")
    drain()
    unique.enqueue("c")
    advance(10)
    unique.enqueue("d")
    drain()
    assert (began(), statuses()) == (["a", "d"], ["completed", "skipped", "skipped", "completed"])


@pytest.mark.usefixtures("still_clock")
def test_replace_with_a_delay_debounces():
    debounced = note.using(key="k", concurrency=Concurrency.REPLACE, delay=10)
    for label in "abc":
        debounced.enqueue(f"{label}1"), debounced.enqueue(f"{label}2")
        advance(6)
    assert began() == []
    advance(4)
    assert (began(), statuses()) == (["c2"], ["cancelled"] * 5 + ["completed"])


def test_replace_cancels_all_that_wait_and_starts_once_the_running_one_has_stopped():
    running, *_ = note.using(key="k").enqueue_many([("a",), ("b",), ("c",)])
    admit()
    Job.objects.filter(ref=running.job_ref).update(state=Job.State.RUNNING)
    note.using(key="k", concurrency="replace").enqueue("d")
    drain()
    assert (statuses(), began()) == (["queued", "cancelled", "cancelled", "queued"], [])
    assert Job.objects.get(ref=running.job_ref).cancelled


def test_allow_ignores_the_key():
    note.using(key="k", delay=10).enqueue("a"), note.using(key="k", concurrency=Concurrency.ALLOW).enqueue("b")
    drain()
    assert began() == ["b"]


def test_admitting_many_keys_takes_no_more_queries_than_admitting_two():
    def queries(count):
        for number in range(count):
            note.using(key=f"{count}:{number}").enqueue("a")
        with CaptureQueriesContext(connection) as captured:
            admit()
        return len(captured)

    queries(1)
    assert queries(2) == queries(40)
    assert Job.objects.ready().filter(lane="tasks").count() == 43
