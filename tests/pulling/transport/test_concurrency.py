from types import SimpleNamespace

import pytest

from pulling.transport import concurrency
from pulling.transport.concurrency import MOST_IN_FLIGHT, IdleTime, allowed_in_flight


@pytest.fixture
def allowed(monkeypatch):
    """Give the rule's answer after a second in which the process computed for `busy` seconds."""

    def allowed(ages, answers=0, busy=0):
        monkeypatch.setattr(concurrency, "most_requests", lambda: 4096)
        monkeypatch.setattr(concurrency, "monotonic", lambda: 0)
        monkeypatch.setattr(concurrency, "process_time", lambda: 0)
        monkeypatch.setattr(concurrency, "idle_time", IdleTime())
        monkeypatch.setattr(concurrency, "monotonic", lambda: 1)
        monkeypatch.setattr(concurrency, "process_time", lambda: busy)
        return allowed_in_flight([SimpleNamespace(began=1 - age) for age in ages], answers, when_busy=2, when_idle=12)

    return allowed


@pytest.mark.parametrize(
    ("ages", "expected"), [([], 2), ([0.001], 2), ([1, 1], 10), ([1] * MOST_IN_FLIGHT, MOST_IN_FLIGHT)]
)
def test_each_slow_request_makes_room_for_four_more(allowed, ages, expected):
    assert allowed(ages) == expected


def test_the_delay_that_a_busy_process_causes_is_not_put_down_to_the_server(allowed):
    assert allowed([0.05, 0.05], busy=0.9) == 2


def test_a_quick_server_gets_fewer_requests_at_once_the_busier_the_process_is(allowed):
    assert [allowed([], 10_000, busy) for busy in (0, 0.5, 1)] == [12, 6, 2]


def test_however_busy_the_process_a_request_that_hangs_makes_room_for_others(allowed):
    assert allowed([1], busy=1.5) == 6


def test_a_quick_server_gets_more_connections_only_as_its_answers_pay_for_them(allowed):
    assert [allowed([], answers) for answers in (10, 100, 10_000)] == [2, 8, 12]
