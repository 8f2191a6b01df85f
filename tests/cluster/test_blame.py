"""Only work that has also died while it ran alone is failed for killing its workers."""

import pytest

import workflows
from pulling.models import Pull
from scheduled_actions.engine import Job, StopReason, claiming, queue
from scheduled_actions.engine.cluster.rescue import rescue, rescue_from_lost_cluster
from tests.cluster.test_pulls import Turnstile
from tests.site import feeds, trouble
from tests.site.marks import marks
from tests.site.workflows import Listener
from tests.support.cluster import wait_for, wait_for_status

SUSPECTED = {"crashes": 4, "stop_reason": StopReason.CLUSTER_LOST}


def crashes_after(deaths, jobs, take_back):
    queue.enqueue("any", [{"code": "any"}] * jobs)
    for _ in range(deaths):
        claiming.claim(claiming.Claimant("any", 1, 1, claiming.new_token()), jobs)
        take_back(Job.objects.running())
    return set(Job.objects.values_list("crashes", flat=True))


@pytest.mark.parametrize("take_back", [rescue, rescue_from_lost_cluster])
@pytest.mark.parametrize(("jobs", "deaths", "crashes"), [(2, 12, 4), (1, 5, 5)])
def test_only_a_death_alone_can_be_the_fifth(db, take_back, jobs, deaths, crashes):
    assert crashes_after(deaths, jobs, take_back) == {crashes}


def test_a_step_that_kills_its_cluster_fails_and_a_pull_that_died_with_it_does_not(start_cluster, server):
    server.answers["/ok"] = "ok"
    feeds.Recording.pull("/ok")
    culprit = workflows.start(trouble.KillsItsCluster())
    Job.objects.update(**SUSPECTED)

    start_cluster().process.wait(60)
    start_cluster()

    assert "died 5 times" in wait_for_status(culprit, "failed").error
    assert wait_for(Pull.objects.first).status == "succeeded"
    assert len(marks("killing")) == 1


def test_nothing_starts_beside_a_pull_that_may_be_killing_its_cluster(start_cluster, server):
    server.answers["/slow"] = turnstile = Turnstile()
    feeds.Recording.pull("/slow")
    Job.objects.update(**SUSPECTED)
    cluster = start_cluster()
    wait_for(lambda: turnstile.inside)
    unit = workflows.start(Listener())
    for _ in range(2):
        last = cluster.row().beat_at
        wait_for(lambda last=last: cluster.row().beat_at > last)
    unit.refresh_from_db()
    assert unit.status == "running"

    turnstile.opened.set()
    wait_for_status(unit, "paused")
