import pytest

from tests.chaos.checker import Harm, Loss
from tests.chaos.key_checker import check_keys
from tests.chaos.sync_checker import check_syncs
from tests.chaos.test_checker import NO_HARM, NOT_ITS_OWN, arrival, breaches

RUN = {
    "id": 1,
    "sync": "WatchedProducts",
    "status": "completed",
    "error": "",
    "pages": 0,
    "created": 1,
    "updated": 0,
    "removed": 0,
}
ROW = (7, "a", 1)


@pytest.mark.parametrize(
    ("book", "run", "rows", "found"),
    [
        (["created"], {}, {ROW}, []),
        (["created"], {}, {(7, "a", 0)}, ["differs from the provider's"]),
        (["created"], {}, {ROW, (8, "a", 1)}, ["differs from the provider's", "does not add up"]),
        (["created", "removed"], {"removed": 1}, {ROW}, ["removed while it was live", "does not add up"]),
        (["created", "updated to 1", "updated to 1"], {"updated": 2}, {ROW}, ["written twice"]),
        (["created"], {"pages": 1}, {ROW}, ["does not add up"]),
        (["created"], {"status": "running"}, {ROW}, ["lost or stuck"]),
        (["created"], {"status": "failed", "error": "deadlock"}, {ROW}, [NOT_ITS_OWN]),
    ],
)
def test_each_breach_of_a_sync_is_named(book, run, rows, found):
    entries = [("product", 7, what) for what in book]
    assert [breach for breach, _, _ in check_syncs(entries, [RUN | run], rows, {ROW})] == found


@pytest.mark.parametrize(
    ("told", "harm", "found"),
    [
        ("begin-1 end-1 begin-1 end-1 begin-2 end-2", NO_HARM, []),
        ("begin-1 begin-2 end-1 end-2", NO_HARM, ["overlapped another of its key"]),
        ("begin-1 begin-2 end-1 end-2", Harm([Loss({1}, 0.5, 2)], []), []),
        ("begin-2 end-2 begin-1 end-1", NO_HARM, ["ran out of order"]),
        ("begin-2 end-2 begin-1 end-1", Harm([Loss({2}, 0, 9)], []), ["ran out of order"]),
        ("begin-1 end-1", NO_HARM, ["lost or stuck"]),
        ("begin-1 end-1 begin-2 end-2 begin-3 end-3", NO_HARM, ["ran after a rollback"]),
    ],
)
def test_each_breach_of_a_key_is_named(told, harm, found):
    steps = enumerate(step.split("-") for step in told.split())
    arrivals = [arrival("keyed", what, number=int(number), pid=int(number), at=at) for at, (what, number) in steps]
    entries = [("keyed", number, "asked") for number in (1, 2)]
    assert [breach for breach, _, _ in check_keys(entries, arrivals, harm)] == found


@pytest.mark.parametrize(
    ("kind", "end", "found"),
    [
        ("spoiled", "failed: Spoiled: 1", []),
        ("batched", "failed: Spoiled: 2", [NOT_ITS_OWN]),
        ("spoiled", "done", ["kept a failed handler's write"]),
    ],
)
def test_only_the_response_at_fault_may_fail_in_a_batch(kind, end, found):
    assert breaches(kind, ["asked", end], [arrival(kind)]) == found
