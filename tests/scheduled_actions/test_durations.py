from datetime import timedelta
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduled_actions.durations import LONGEST, in_words, to_seconds


@pytest.mark.parametrize(
    "value",
    [
        *(600, 600.0, Decimal(600), timedelta(minutes=10)),
        *("600", " 600.0 ", "600s", "10m", " 10 M", "PT10M", " pt10m\n", "P0DT9,5M30S"),
    ],
)
def test_every_way_to_write_ten_minutes_is_the_same(value):
    assert repr(to_seconds(value, "delay")) == "600.0"


@pytest.mark.parametrize(
    "value",
    [
        *(True, None, [], b"5", -1, float("nan"), float("inf"), 10**400, LONGEST + 1, timedelta(-1), timedelta.max),
        *("", "soon", "nan", "P", "PT", "P1DT", "-PT1S", "P1M", "P1Y", "P99999999999999D", "P2027-01-01T00:00:00"),
        pytest.param("P" + "9" * 1_000_000, id="huge"),
    ],
)
def test_a_bad_duration_is_refused_by_name(value):
    with pytest.raises(ValueError, match=r"^delay: .{,150}$"):
        to_seconds(value, "delay")


def test_zero_is_allowed_unless_the_caller_says_otherwise():
    assert to_seconds("PT0S", "delay") == 0
    with pytest.raises(ValueError, match=r"^timeout: must be longer than 0"):
        to_seconds(0, "timeout", allow_zero=False)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.text() | st.text("0123456789TWDHMSYZ.,:-+", max_size=22).map("P".__add__))
def test_any_text_is_read_or_refused_by_name(text):
    try:
        outcome = to_seconds(text, "delay")
    except ValueError as error:
        outcome = str(error)
    assert outcome.startswith("delay: ") if isinstance(outcome, str) else 0 <= outcome <= LONGEST


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0, "0 seconds"),
        (0.25, "0.25 seconds"),
        (1, "1 second"),
        (10, "10 seconds"),
        (59.9999999, "1 minute"),
        (5400, "1 hour 30 minutes"),
        (172_801.5, "2 days 1.5 seconds"),
    ],
)
def test_a_duration_is_spelled_out(seconds, words):
    assert in_words(seconds) == words
