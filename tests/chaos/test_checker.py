import pytest

from tests.chaos.checker import Suspension, check_slots, check_work, fullest_second
from tests.chaos.provider import Arrival


def arrival(kind, what="get", *, at=0, pid=1, previous_at=0, status=200):
    return Arrival(at, kind, 1, what, pid, previous_at, status)


@pytest.mark.parametrize(
    ("kind", "book", "seen", "breach"),
    [
        ("written", ["asked"], ["get"], "lost or stuck"),
        ("light", ["asked"], [], "lost or stuck"),
        ("written", ["asked", "done", "done"], ["get"], "written twice"),
        ("poll", ["asked", "done", "failed: its worker died"], ["look"], "written twice"),
        ("written", ["done"], ["get"], "ran after a rollback"),
        ("written", ["asked", "done"], [], "done without being run"),
        ("written", ["asked", "failed: deadlock"], ["get"], "failed with tries left"),
        ("post", ["asked", "done"], ["get", "get"], "sent twice"),
        ("slot", ["done", "done"], ["try-1"], "fired twice"),
        ("action", ["asked", "done"], ["try-1", "try-2"], "ran again without a retry"),
        ("retried", ["asked", "done"], ["try-1", "heard", "heard"], "ran or told twice"),
        ("unit", ["asked", "step-1", "step-3", "done"], ["call"], "skipped a step"),
    ],
)
def test_each_breach_is_named(kind, book, seen, breach):
    entries, arrivals = [(kind, 1, what) for what in book], [arrival(kind, what) for what in seen]
    assert list(check_work(entries, arrivals)) == [(breach, kind, 1)]


def test_a_gap_among_the_slots_is_a_breach():
    assert list(check_slots([("slot", at, "done") for at in (0, 250, 750)], 0.25)) == [("left out a slot", "slot", 250)]


@pytest.mark.parametrize(
    ("late", "counted"),
    [({}, 1), ({"pid": 2}, 2), ({"at": 10.9}, 2), ({"previous_at": 10.05}, 2)],
    ids=["excused", "another process", "long after", "a later write"],
)
def test_only_a_write_that_a_suspension_caught_is_excused(late, counted):
    arrivals = [arrival("metered", at=10.2, pid=3), arrival("metered", **{"at": 10.1} | late)]
    assert fullest_second(arrivals, [Suspension({1}, 10)]) == counted
