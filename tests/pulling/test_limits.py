import random
from bisect import bisect_left

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulling.limits import Ledger, Limiter, parse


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


rates = st.builds("{}/{}".format, st.integers(1, 40), st.sampled_from(["s", "3s", "30s", "m", "2m"]))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(rates, min_size=1, max_size=3), st.integers())
def test_no_window_holds_more_than_any_limit_wherever_in_their_slots_the_sends_fall(texts, seed):
    chance, limits = random.Random(seed), parse(texts)
    limiter, ledger, now, sends = Limiter(limits, 0.03), Ledger(0, {}), 1.8e9, []
    missed = []
    for _ in range(400):
        count = int(min(limiter.room(ledger, now, 0.1), chance.randrange(1, 30)))
        for slot in limiter.book(ledger, now, count):
            sends.append(chance.choice(slot)) if chance.random() < 0.8 else missed.append(slot[0])
        if chance.random() < 0.1:
            limiter.refund(ledger, now, missed)
            missed = []
        now = chance.choice([now, limiter.next_room(ledger, now, 0.1), now + chance.expovariate(2)])
    sends.sort()
    assert sends
    for limit in limits:
        assert max(bisect_left(sends, at + limit.period) - index for index, at in enumerate(sends)) <= limit.requests


def test_a_slot_in_which_nothing_was_sent_costs_no_quota():
    limiter, ledger = Limiter(parse(["100/s", "3/m", "5/h"]), 0.03), Ledger(0, {})
    slots = limiter.book(ledger, 1000, 3)
    limiter.refund(ledger, 1001, [start for start, _ in slots[1:]])
    assert [limiter.used(ledger, quota, 1001) for quota in limiter.quotas] == [1, 1]


def test_an_eager_worker_gets_97_percent_of_a_limit():
    limiter, ledger, now, count = Limiter(parse("500/s"), 0.03), Ledger(0, {}), 0.0, 0
    while now < 100:
        count += len(limiter.book(ledger, now, int(limiter.room(ledger, now, 0.1))))
        now = limiter.next_room(ledger, now, 0.1)
    assert count / 100 == pytest.approx(500 / 1.03, rel=0.005)
