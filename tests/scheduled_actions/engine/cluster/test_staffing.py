import pytest

from scheduled_actions.engine.cluster.board import Board
from scheduled_actions.engine.cluster.staffing import Staffing
from scheduled_actions.engine.lanes import reserved_workers

SHARED = 3


@pytest.fixture
def staffing():
    board = Board(1, "test", reserved_workers() + SHARED)
    for slot in board.slots:
        slot.ready = True
    return Staffing(board)


@pytest.mark.parametrize(("expected", "warmed"), [(0, 0), (1, 1), (2, 2), (100, SHARED)])
def test_expected_actions_get_a_shift_each_but_never_a_reserved_worker(staffing, expected, warmed):
    assert staffing.plan([], {"actions": expected}) == ["actions"] * warmed


def test_work_that_is_ready_comes_before_work_that_is_expected(staffing):
    assert staffing.plan(["site"], {"actions": 100}) == ["site"] + ["actions"] * (SHARED - 1)


def test_a_lane_that_has_its_shifts_is_not_warmed_again(staffing):
    staffing.board.slots[0].assign("actions", 7, 0)
    assert staffing.plan([], {"actions": 1}) == []
