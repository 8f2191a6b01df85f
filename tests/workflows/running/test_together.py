"""Steps that make no query, and share a commit. `drain` commits each alone, so these serve the lane themselves."""

import threading
from dataclasses import dataclass

import pytest
from django.db import connection, transaction

import workflows
from logging_json.testing import capture
from scheduled_actions.engine import lanes
from scheduled_actions.models import Job
from scheduled_actions.testing import drain
from tests.site.workflows import note, notes
from tests.support.shifts import BareShift
from workflows import Work, lane
from workflows.models import WorkUnit
from workflows.running import step

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.database]
COUNT = 24  # Claims double, so the steps from 7 to 14 share one, and those from 15 on the next.
runs, meanwhile = [], {}


@dataclass
class Plain(Work):
    number: int

    def start(self):
        runs.append(self.number)
        meanwhile.get(self.number, bool)()
        return None if self.number % 2 else self.pause_for("go", key=self.number, then=self.go)

    def go(self):
        pass


@pytest.fixture
def units(monkeypatch):
    if connection.vendor != "postgresql":
        pytest.skip("Only PostgreSQL can tell that a transaction is untouched.")
    monkeypatch.setattr(lanes, "LOOKAHEAD", 1000)
    monkeypatch.setattr(step, "QUICK", 1000)
    monkeypatch.setattr("scheduled_actions.engine.clock.stand_in", lambda: 1_800_000_000.0)  # It must make no query.
    runs.clear(), meanwhile.clear()
    return workflows.start_many(map(Plain, range(COUNT)))


def serve():
    lane.WorkflowLane().serve(BareShift("workflows"))
    assert runs == list(range(COUNT))


def statuses():
    return list(WorkUnit.objects.order_by("pk").values_list("status", flat=True))


def elsewhere(work):
    def run():
        work()
        connection.close()

    thread = threading.Thread(target=run)
    thread.start()
    thread.join()


def commits_of(units):
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT xmin::text FROM workflows_timelineentry WHERE unit_id = ANY(%s)", [[u.pk for u in units]]
        )
        return len(set(cursor.fetchall()))


def test_they_pause_and_end_in_one_commit(units):
    with capture() as lines:
        serve()

    assert (statuses(), commits_of(units[15:])) == (["paused", "completed"] * (COUNT // 2), 1)
    assert len(lines.events("unit.ended")) == COUNT // 2
    workflows.trigger_many("go", range(0, COUNT, 2))
    drain()
    assert (set(statuses()), Job.objects.count()) == ({"completed"}, 0)


def test_one_that_writes_or_has_a_commit_hook_commits_alone(units):
    meanwhile[17] = lambda: note("heard", "written")
    meanwhile[19] = lambda: transaction.on_commit(lambda: note("heard", statuses()[19]))
    serve()

    assert (notes("heard"), commits_of(units[15:])) == (["written", "completed"], 3)


def test_a_cancel_and_a_lost_claim_refuse_only_their_own_steps(units):
    meanwhile[20] = lambda: elsewhere(units[16].cancel)
    meanwhile[21] = lambda: elsewhere(lambda: Job.objects.filter(ref=units[17].job_ref).update(claim=1))
    serve()

    assert statuses()[15:20] == ["completed", "cancelled", "running", "paused", "completed"]


def test_a_unit_that_waits_for_one_of_them_hears_of_its_end(units):
    follower = workflows.start(Follower(units[17].pk))
    Job.objects.filter(ref=follower.job_ref).update(priority=-1)
    serve()

    assert WorkUnit.objects.get(pk=follower.pk).status == "completed"


@dataclass
class Follower(Work):
    leader: int

    def start(self):
        return self.pause_for(WorkUnit.objects.get(pk=self.leader), then=self.go)

    def go(self):
        pass
