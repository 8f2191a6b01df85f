import pytest

from tests.chaos.batch_checker import check_batch

ENDS = ["pull succeeded", "task completed", "task failed"]
CALL = "then [[0, 2, 1, 1], 3, 0]"


@pytest.mark.parametrize(
    ("changes", "found"),
    [
        ({}, []),
        ({"status": "running", "calls": []}, ["lost or stuck"]),
        ({"pulls": 1}, ["does not add up"]),
        ({"calls": [CALL] * 2}, ["written twice"]),
        ({"calls": []}, ["never called back"]),
        ({"status": "cancelled"}, ["called back after a cancel"]),
        ({"calls": ["then [[0, 2, 1, 1], 3, 1]"]}, ["called back before its last member"]),
    ],
)
def test_each_breach_of_a_batch_is_named(changes, found):
    sound = {"status": "completed", "counts": [0, 2, 1, 1], "pulls": 2, "ends": ENDS, "calls": [CALL]}
    assert list(check_batch(**sound | changes)) == found
