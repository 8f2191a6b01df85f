import random
from bisect import bisect_left

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduled_actions.engine.limits import Bookings, Limiter, parse


@pytest.mark.parametrize(
    ("text", "limit"),
    [("500/s", (500, 1)), (" 100 / 15 M ", (100, 900)), ("100000/Day", (100_000, 86_400)), ("7/hours", (7, 3600))],
)
def test_a_rate_is_read_as_people_write_it(text, limit):
    assert parse(text)[0][:2] == limit


@pytest.mark.parametrize("text", ["", "500", "0/s", "5/0s", "0.5/s", "-1/s", "5/w", "5/ms", "1 0/s", "5/month", 500])
def test_a_bad_rate_is_refused(text):
    with pytest.raises(ValueError, match="rate"):
        parse(text)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text() | st.text("0123456789/ smhd"))
def test_any_text_is_a_rate_or_a_value_error(text):
    try:
        (limit,) = parse(text)
    except ValueError:
        return
    assert limit.requests > 0 < limit.period


def room(limiter, bookings, now):
    left = [quota.requests - limiter.used(bookings, quota, now) for quota in limiter.quotas]
    return max(min([limiter.free_slots(bookings, now, 0.1), *left]), 0)


def next_room(limiter, bookings, now):
    return max([now, bookings.next_slot - 0.05, *(limiter.frees_at(bookings, each, now, 1) for each in limiter.quotas)])


rates = st.builds("{}/{}".format, st.integers(1, 40), st.sampled_from(["s", "3s", "30s", "m", "2m"]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(rates, min_size=1, max_size=3), st.integers())
def test_no_window_holds_more_than_any_limit_wherever_in_their_slots_the_sends_fall(texts, seed):
    chance, limits = random.Random(seed), parse(texts)
    limiter, bookings, now, sends = Limiter(limits, 0.03), Bookings(0, {}), 1.8e9, []
    missed = []
    for _ in range(400):
        count = int(min(room(limiter, bookings, now), chance.randrange(1, 30)))
        for slot in limiter.book(bookings, now, count):
            sends.append(chance.choice(slot)) if chance.random() < 0.8 else missed.append(slot[0])
        if chance.random() < 0.1:
            limiter.refund(bookings, now, missed)
            missed = []
        now = chance.choice([now, next_room(limiter, bookings, now), now + chance.expovariate(2)])
    sends.sort()
    assert sends
    for limit in limits:
        assert max(bisect_left(sends, at + limit.period) - index for index, at in enumerate(sends)) <= limit.requests


def test_a_slot_in_which_nothing_was_sent_costs_no_quota():
    limiter, bookings = Limiter(parse(["100/s", "3/m", "5/h"]), 0.03), Bookings(0, {})
    slots = limiter.book(bookings, 1000, 3)
    limiter.refund(bookings, 1001, [start for start, _ in slots[1:]])
    assert [limiter.used(bookings, quota, 1001) for quota in limiter.quotas] == [1, 1]


def test_an_eager_worker_gets_97_percent_of_a_limit():
    limiter, bookings, now, count = Limiter(parse("500/s"), 0.03), Bookings(0, {}), 0.0, 0
    while now < 100:
        count += len(limiter.book(bookings, now, int(room(limiter, bookings, now))))
        now = next_room(limiter, bookings, now)
    assert count / 100 == pytest.approx(500 / 1.03, rel=0.005)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(rates, min_size=1, max_size=3), st.integers())
def test_no_window_holds_more_cost_than_a_counted_limit_whenever_the_permits_are_used(texts, seed):
    chance, limits = random.Random(seed), parse(texts)
    limiter, bookings, now = Limiter(limits, 0.03, counted=True), Bookings(0, {}), 1.8e9
    sends, unsettled = [], []
    for _ in range(300):
        cost = chance.randint(1, min(limit.requests for limit in limits))
        if all(limiter.used(bookings, quota, now) + cost <= quota.requests for quota in limiter.quotas):
            limiter.book(bookings, now, 1, cost)
            closes_at = now + limiter.permit_seconds
            written_at = chance.choice([None, now, closes_at, chance.uniform(now, closes_at)])
            sends += [written_at] * cost if written_at else []
            unsettled.append((written_at, closes_at, cost))
        for each in [each for each in unsettled if (each[0] or 0) <= now and chance.random() < 0.7]:
            written_at, closes_at, cost = unsettled.pop(unsettled.index(each))
            limiter.charge(bookings, now, closes_at, -cost)
            limiter.charge(bookings, now, written_at or now, cost if written_at else 0)
        now = chance.choice([now, next_room(limiter, bookings, now), now + chance.expovariate(2)])
    sends.sort()
    assert sends
    for limit in limits:
        assert max(bisect_left(sends, at + limit.period) - index for index, at in enumerate(sends)) <= limit.requests


@pytest.mark.parametrize(("pace", "expected"), [(0, None), (0.02, None), (0.03, 6333), (0.1, 3300), (1, 3030)])
def test_a_quota_runs_out_by_the_pace_as_earlier_sends_leave_it(pace, expected):
    (quota,) = parse("100/h")
    bookings = Bookings(0, {"3600": [[60, 70]]})

    spent_at = Limiter([quota], 0).spent_at(bookings, quota, 3000, pace)

    assert (spent_at and round(spent_at)) == expected
