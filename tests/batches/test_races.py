"""Members, dispatchers and callers that act on one batch at the same moment."""

from functools import partial

import pytest
from django.db import connection, transaction

from scheduled_actions import batch
from scheduled_actions.batches import summing
from scheduled_actions.engine import claiming, queue
from scheduled_actions.models import Batch, Job
from scheduled_actions.testing import advance, drain
from tests.site import batched
from tests.site.batched import branch, report, reports, state
from tests.site.marks import marks
from tests.site.queued import add, began, note
from tests.support.cluster import wait_for, wait_for_status
from tests.support.threads import in_threads


@pytest.fixture
def many_writers(transactional_db):
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer at a time.")


def claimed(count):
    return claiming.claim(claiming.Claimant("tasks", 1, 1, 1), count)


def test_last_members_that_cannot_see_each_others_ends_still_complete_it_once(many_writers):
    with batch("nightly", then=report) as nightly:
        add.enqueue_many([(1,), (2,)])
    first, second = claimed(2)
    with transaction.atomic():
        queue.finish([first])
        in_threads(lambda: end([second]))  # It would never return if the two needed one row.
        in_threads(drain)
        assert reports() == []
    in_threads(*[summing.timer.fire] * 3)
    advance(1)
    assert (state(nightly), reports()) == (("completed", {"succeeded": 2}), ["nightly"])


def end(jobs):
    with transaction.atomic():
        queue.finish(jobs)


def test_members_and_dispatchers_at_once_lose_no_count(many_writers):
    with batch("nightly", then=report) as nightly:
        add.enqueue_many([(number,) for number in range(40)])
    drain_tallies = partial(repeatedly, [summing.timer.fire] * 20)
    summing_at_once, jobs = [drain_tallies] * 2, claimed(40)
    workers = [partial(repeatedly, [partial(end, [job]) for job in jobs[first::4]]) for first in range(4)]
    in_threads(*workers, *summing_at_once)
    advance(1)
    assert (state(nightly), reports()) == (("completed", {"succeeded": 40}), ["nightly"])


def repeatedly(calls):
    for call in calls:
        call()


def test_a_locked_batch_holds_up_neither_its_members_nor_the_dispatcher(many_writers):
    with batch("nightly", then=report) as nightly:
        add.enqueue(1)
    with transaction.atomic():
        Batch.objects.locked().get()
        in_threads(lambda: end(claimed(1)))
        in_threads(lambda: advance(1))
        assert state(nightly) == ("running", {"succeeded": 1})
    advance(1)
    assert reports() == ["nightly"]


def test_in_real_clusters_then_survives_its_worker_and_a_cancel_stops_what_runs(start_cluster):
    with batch("nightly", then=batched.report_and_die_once) as nightly:
        branch.enqueue_many([(["ok", "fail"],)] * 30)
        note.enqueue("once", die=1)
    clusters = [start_cluster(), start_cluster()]
    wait_for_status(nightly, "completed")
    assert (state(nightly)[1], reports()) == ({"succeeded": 61, "failed": 30}, ["nightly"])
    assert len(marks("reported")) == 2

    with batch("stopped", then=report) as stopped:
        batched.ask_when_told.enqueue("never")
    wait_for(lambda: "never" in began())
    stopped.cancel()
    wait_for(lambda: not Job.objects.exists())
    assert (state(stopped), reports()) == (("cancelled", {"cancelled": 2}), ["nightly"])
    assert "too late" not in [each.plan for each in marks("ran")]
    assert not any(cluster.lines("shift.failed") for cluster in clusters)
