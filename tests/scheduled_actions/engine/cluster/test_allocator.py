import time

import pytest

from scheduled_actions.engine.cluster.allocator import WorkerAllocator
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.execution.lanes import named, reserved_workers

SHARED = 3


@pytest.fixture
def allocator(monkeypatch):
    monkeypatch.setattr(named("workflows"), "most_shifts", lambda: 100)
    monkeypatch.setattr(named("workflows"), "scale_up_after", 5)
    shared = SharedState(1, "test", reserved_workers() + SHARED)
    for worker in shared.workers:
        worker.ready = True
    return WorkerAllocator(shared)


def occupy(allocator, lane, count=1, *, seconds=10, waiting=False, site_task=0):
    """Give free workers shifts that began some seconds ago."""
    workers = [worker for worker in allocator.shared.workers if worker.free][:count]
    for worker in workers:
        worker.assign(lane, 1 + worker.index, site_task)
        worker.begun, worker.since = True, time.monotonic() - seconds
        worker.busy_since = 0 if waiting else worker.since
    return workers


@pytest.mark.parametrize(("expected", "warmed"), [(0, 0), (1, 1), (2, 2), (100, SHARED)])
def test_expected_actions_get_a_shift_each_but_never_a_reserved_worker(allocator, expected, warmed):
    assert allocator.plan([], {"actions": expected}) == ["actions"] * warmed


def test_work_that_is_ready_comes_before_work_that_is_expected(allocator):
    assert allocator.plan(["site"], {"actions": 100}) == ["site"] + ["actions"] * (SHARED - 1)


def test_a_lane_that_has_its_shifts_is_not_warmed_again(allocator):
    allocator.shared.workers[0].assign("actions", 7, 0)
    assert allocator.plan([], {"actions": 1}) == []


def test_a_waiting_shift_is_woken_and_no_other_is_started(allocator):
    (waiting,) = occupy(allocator, "actions", waiting=True)
    assert allocator.plan(["actions"], {}) == []
    assert waiting.notified
    assert not waiting.ending


def test_long_actions_leave_the_reserved_workers_to_their_lanes(allocator):
    occupy(allocator, "actions", SHARED)
    assert allocator.plan(["actions", "workflows"], {}) == ["workflows"]


def test_a_brief_lane_may_use_one_idle_reserved_worker(allocator):
    occupy(allocator, "actions", SHARED)
    assert allocator.plan(["chores"], {}) == ["chores"]
    occupy(allocator, "chores")
    assert allocator.plan(["chores"], {}) == []


def test_further_shifts_of_a_brief_lane_leave_one_unreserved_worker_and_give_up_the_rest(allocator, monkeypatch):
    monkeypatch.setattr(named("chores"), "most_shifts", lambda: 100)
    first, *further = occupy(allocator, "chores", SHARED - 1)
    assert allocator.plan(["chores"], {}) == ["chores"]
    further += occupy(allocator, "chores")
    assert allocator.plan(["chores"], {}) == []
    assert allocator.plan(["chores", "actions"], {}) == ["actions"]
    occupy(allocator, "actions")
    assert allocator.plan(["site"], {}) == []
    assert [worker.ending for worker in (first, *further)] == [False] + [True] * (SHARED - 1)


@pytest.mark.parametrize(("seconds", "starting"), [(0, []), (10, ["workflows"])])
def test_a_lane_gets_another_shift_only_once_its_own_has_been_busy_for_long(allocator, seconds, starting):
    occupy(allocator, "workflows", seconds=seconds)
    assert allocator.plan(["workflows"], {}) == starting


@pytest.mark.parametrize(("cores", "starting"), [(1, []), (2, ["workflows"])])
def test_shifts_of_jobs_that_never_wait_are_added_only_for_idle_cores(allocator, monkeypatch, cores, starting):
    monkeypatch.setattr("scheduled_actions.engine.cluster.allocator.CORES", cores)
    occupy(allocator, "workflows")[0].cpu_bound_at = time.monotonic()
    assert allocator.plan(["workflows"], {}) == starting


def test_one_waiting_shift_makes_room_before_any_busy_one(allocator):
    workers = occupy(allocator, "actions") + occupy(allocator, "actions", 2, waiting=True)
    assert allocator.plan(["site"], {}) == []
    assert [worker.ending for worker in workers] == [False, True, False]


def test_all_busy_shifts_are_asked_to_end_for_a_lane_that_has_no_worker(allocator):
    workers = occupy(allocator, "actions", SHARED)
    assert allocator.plan(["site"], {}) == []
    assert all(worker.ending for worker in workers)


def test_a_task_of_the_sites_own_is_never_asked_to_end(allocator):
    workers = occupy(allocator, "site", SHARED, seconds=3600, site_task=1)
    assert allocator.plan(["actions"], {}) == []
    assert not any(worker.ending for worker in workers)


def test_lanes_take_turns_at_the_last_free_worker(allocator):
    occupy(allocator, "site", SHARED - 1, site_task=1)
    assert [allocator.plan(["actions", "site"], {}) for _ in range(3)] == [["actions"], ["site"], ["actions"]]


@pytest.mark.parametrize(("others", "ends"), [(0, True), (SHARED, False)])
def test_an_old_shift_that_is_slow_to_stop_ends_only_if_another_can_start_meanwhile(allocator, others, ends):
    (old,) = occupy(allocator, "pulls", seconds=3600)
    occupy(allocator, "actions", others)
    allocator.plan([], {})
    assert old.ending == ends
