from types import SimpleNamespace

import pytest

from scheduled_actions.engine.cluster import child
from scheduled_actions.engine.cluster.django_q.queues import STOP, TaskRouter
from scheduled_actions.engine.cluster.django_q.shift_task import LANE
from scheduled_actions.engine.cluster.shared_state import SharedState


@pytest.mark.parametrize(("task", "given_back"), [({"ack_id": None, LANE: "actions"}, []), ({"ack_id": 7}, [7])])
def test_a_task_whose_worker_has_just_died_is_given_back_and_not_waited_with(task, given_back):
    shared, unlocked = SharedState(1, "test", 2), []
    successor, busy = shared.workers
    successor.ready = successor.dead = True
    busy.assign("actions", 5, 0)

    TaskRouter(shared, unlocked.append).put(task)

    assert unlocked == given_back
    assert [worker.shift for worker in shared.workers] == [0, 5]


@pytest.mark.parametrize("rescued", [False, True])
def test_a_shift_that_was_given_to_a_dead_worker_is_dropped_by_its_successor(monkeypatch, rescued):
    monkeypatch.setattr(child, "_current", SimpleNamespace(needs_replacing=False))
    shared = SharedState(1, "test", 1)
    (worker,) = shared.workers
    worker.ready = True
    router = TaskRouter(shared, None)
    router.put({"ack_id": None, LANE: "actions"})
    worker.dead = not rescued

    router.queues[0].put(STOP)

    assert router.queues[0].get() == STOP
