import pytest

from scheduled_actions.engine.cluster.board import Board
from scheduled_actions.engine.cluster.django_q import LANE, Router


@pytest.mark.parametrize(("task", "given_back"), [({"ack_id": None, LANE: "actions"}, []), ({"ack_id": 7}, [7])])
def test_a_task_whose_worker_has_just_died_is_given_back_and_not_waited_with(task, given_back):
    board, unlocked = Board(1, "test", 2), []
    successor, busy = board.slots
    successor.ready = successor.dead = True
    busy.assign("actions", 5, 0)

    Router(board, unlocked.append).put(task)

    assert unlocked == given_back
    assert [slot.shift for slot in board.slots] == [0, 5]
