"""Heartbeats against the database, with a clock that the test moves."""

import subprocess
from types import SimpleNamespace

import pytest

from scheduled_actions.engine import Claimant, Job, claiming, queue, registry
from scheduled_actions.engine.cluster import heartbeat, processes
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.models import Cluster

pytestmark = pytest.mark.django_db(transaction=True)
LEASE = 6


@pytest.fixture(autouse=True)
def clock(monkeypatch, settings):
    settings.PACELINE = {"LEASE": LEASE}
    clock = SimpleNamespace(now=1000.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(heartbeat, "time", clock)
    return clock


@pytest.fixture
def beat_for(clock):
    def beat_for(seconds, *heartbeats):
        for _ in range(seconds):
            clock.now += 1
            for each in heartbeats:
                each.beat()

    return beat_for


def started():
    """Return the heartbeat of a new cluster, whose one worker holds a job."""
    shared = SharedState(claiming.new_token(), "test", 1)
    (new := heartbeat.Heartbeat(shared)).beat()
    shared.workers[0].assign("chores", claiming.new_token(), 0)
    queue.enqueue("chores", [{"code": "any"}])
    assert claiming.claim(Claimant("chores", shared.cluster, shared.workers[0].shift, claiming.new_token()), 1, None)
    return new


def is_intact(cluster):
    pk = cluster.shared.cluster
    return Cluster.objects.filter(pk=pk).exists() and Job.objects.running().filter(cluster=pk).exists()


def rescued():
    return Job.objects.ready().filter(crashes=1).count()


def test_a_beat_describes_the_cluster_and_renews_its_lease(clock, beat_for):
    ours = started()
    ours.shared.workers[0].threads[0].begin(42, None)
    beat_for(1, ours)

    row = Cluster.objects.get()
    assert (row.lease, row.declared) == (LEASE, registry.declared_schedules)
    assert [(worker["lane"], worker["jobs"]) for worker in row.workers] == [("chores", [42])]
    assert ours.shared.status.lease_until == clock.now + LEASE


def test_clusters_that_beat_leave_each_other_alone(beat_for):
    ours, theirs = started(), started()
    beat_for(3 * LEASE, ours, theirs)
    assert is_intact(ours)
    assert is_intact(theirs)


def test_a_silent_cluster_loses_its_jobs_after_its_lease_and_no_sooner(beat_for):
    ours, theirs = started(), started()
    beat_for(LEASE, ours)
    assert is_intact(theirs)

    ours.shared.status.clusters_changed = False
    beat_for(1, ours)
    assert (Cluster.objects.get().pk, rescued()) == (ours.shared.cluster, 1)
    assert ours.shared.status.clusters_changed


def test_it_is_the_silent_clusters_own_lease_that_counts(beat_for):
    ours, theirs = started(), started()
    Cluster.objects.filter(pk=theirs.shared.cluster).update(lease=3 * LEASE)
    beat_for(2 * LEASE, ours)
    assert is_intact(theirs)


@pytest.mark.parametrize("noticed", [True, False], ids=["an error", "a long wait"])
def test_after_our_own_outage_the_others_get_a_whole_new_lease(clock, beat_for, noticed):
    ours, theirs = started(), started()
    beat_for(LEASE - 1, ours)
    if noticed:
        ours.note_outage()
    else:
        clock.now += 10 * LEASE

    beat_for(LEASE, ours)
    assert is_intact(theirs)
    beat_for(1, ours)
    assert rescued() == 1


@pytest.mark.skipif(not processes.machine(), reason="Only Linux says which machine a process id belongs to.")
@pytest.mark.parametrize(("machine", "jobs"), [(processes.machine(), 1), ("another", 0)], ids=["here", "elsewhere"])
def test_a_cluster_whose_process_is_gone_from_this_machine_is_dead_at_once(beat_for, machine, jobs):
    ours, theirs = started(), started()
    with subprocess.Popen(["true"]) as ended:
        pass
    Cluster.objects.filter(pk=theirs.shared.cluster).update(pid=ended.pid, machine=machine)
    beat_for(1, ours)
    assert rescued() == jobs


def test_a_job_that_an_ended_shift_left_behind_is_rescued(beat_for):
    ours = started()
    ours.shared.workers[0].shift = 0
    beat_for(1, ours)
    assert rescued() == 1


def test_a_cluster_that_was_taken_for_dead_comes_back(beat_for):
    ours, theirs = started(), started()
    beat_for(LEASE + 1, ours)
    beat_for(1, theirs)
    assert Cluster.objects.count() == 2


def test_a_stopping_cluster_leaves_no_row_and_no_claim():
    started().deregister()
    assert not Cluster.objects.exists()
    assert Job.objects.ready().count() == 1
