from hypothesis import given, settings
from hypothesis import strategies as st

from pulling.transport.slots import Slots

times = st.floats(0, 10)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(times, st.floats(0.001, 3)), unique_by=lambda slot: slot[0]), st.lists(times))
def test_each_write_has_a_slot_of_its_own_that_is_open(granted, moments):
    unused = {start: start + width for start, width in granted}
    slots = Slots()
    slots.add(unused.items())
    for now in sorted(moments):
        if slot := slots.take(now):
            assert slot[0] <= now <= unused.pop(slot[0])
        else:
            assert not any(start <= now <= end - 0.006 for start, end in unused.items())


def test_a_slot_starts_one_request_when_it_opens():
    slots = Slots()
    slots.add([(1, 1.03)])
    assert [slots.take_start(now, started, at_capacity=False) for now, started in [(0.9, 0), (1, 0), (1, 1)]] == [
        False,
        True,
        False,
    ]


def test_requests_start_early_once_connecting_is_usually_slow():
    slots = Slots()
    slots.add([(1, 1.03)])
    slots.note_connect_time(0.2)
    assert not slots.take_start(0.8, 0, at_capacity=False)
    slots.note_connect_time(0.2)
    assert slots.take_start(0.8, 0, at_capacity=False)


def test_only_a_slot_that_would_be_lost_starts_a_request_beyond_capacity():
    narrow, wide = Slots(), Slots()
    narrow.add([(1, 1.03)])
    wide.add([(1, 60)])
    assert (narrow.take_start(1, 0, at_capacity=True), wide.take_start(1, 0, at_capacity=True)) == (True, False)
