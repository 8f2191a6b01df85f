"""A far database must not make one of the engine's transactions outlast the watchdog."""

from types import SimpleNamespace

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import workflows
from pulling import Poll
from scheduled_actions.engine import Job, Timer, clock, db, lanes, queue
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.engine.jobs import timers
from scheduled_actions.models import ActionInstance, Execution
from tests.site import feeds, trouble
from tests.site.actions import quiet
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


def executions(count):
    instance = ActionInstance.objects.register(name=f"quiet {count}", action=quiet, concurrency="replace")
    for _ in range(count):
        instance.execute(delay=60)
    Execution.objects.update(status="running")
    return Job.objects.filter(lane="actions")


def pulls(count):
    feeds.Light.pull_many([f"/{number}" for number in range(count)])
    return Job.objects.filter(lane="pulls")


def polls(count):
    for number in range(count):
        Poll(feeds.Light.request(f"/{number}")).until_true(feeds.is_ready).static_delay(1).execute()
    return Job.objects.filter(lane="polls")


def requests_of_polls(count):
    queue.make_ready(list(polls(count)))
    lanes.named("polls").serve(BareShift("polls"))
    return Job.objects.filter(lane="pulls")


def steps(count):
    for _ in range(count):
        workflows.start(trouble.Writing())
    return Job.objects.filter(lane="workflows")


VERBS = {
    "rescue": rescue,
    "cancel": queue.cancel,
    "expire": lambda jobs: timers.expire(list(jobs)),
    "promote": lambda jobs: timers.promote(list(jobs)),
}


@pytest.mark.parametrize("verb", VERBS)
@pytest.mark.parametrize("make", [executions, pulls, polls, requests_of_polls, steps])
def test_more_jobs_take_no_more_round_trips(make, verb, monkeypatch):
    def trips(count):
        jobs = make(count)
        assert jobs.count() == count
        with CaptureQueriesContext(connection) as queries, db.transaction():
            VERBS[verb](jobs)
        Job.objects.all().delete()
        return len(queries)

    monkeypatch.setattr(clock, "stand_in", clock.time().__float__)
    assert trips(3) >= trips(12)


def test_a_timer_takes_fewer_rows_while_they_are_slow_and_more_when_they_are_quick_again(monkeypatch):
    machine = SimpleNamespace(now=0, each=0.1, monotonic=lambda: machine.now)

    def handle(rows):
        machine.now += machine.each * len(rows)

    monkeypatch.setattr(timers, "time", machine)
    queue.enqueue("any", [{"code": "any"}] * 80, due_at=0)
    timer = Timer(Job.objects.all(), "wake_at", handle, batch=80)
    assert [timer.fire() for _ in range(3)] == [80, 20, 20]
    machine.each = 0
    assert [timer.fire() for _ in range(4)] == [20, 40, 80, 80]
