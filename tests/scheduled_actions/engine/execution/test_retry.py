import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduled_actions import Retry


def test_waits_grow_by_the_factor_up_to_the_longest():
    retry = Retry(times=5, delay=1, factor=3, max_delay=20)
    assert [retry.next_wait(ValueError(), failures) for failures in range(1, 7)] == [1, 3, 9, 20, 20, None]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.integers(1, 10**12), st.floats(0, 10**6), st.floats(1, 1000), st.floats(0, 1))
def test_a_wait_is_always_bounded(failures, delay, factor, jitter):
    assert 0 <= Retry(10**12, delay, factor, jitter=jitter).wait_after(failures) <= max(delay, 3600)


@pytest.mark.parametrize(
    "bad", [{"times": -1}, {"times": 1.5}, {"delay": -1}, {"factor": 0}, {"jitter": 2}, {"when": 1}]
)
def test_a_bad_rule_is_refused_by_name(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        Retry(**bad)


@pytest.mark.parametrize("when", [OSError, (ValueError, ConnectionError)])
def test_exception_classes_match_as_in_an_except_clause(when):
    assert [Retry(when=when).next_wait(error, 1) for error in (ConnectionError(), KeyError())] == [1, None]
