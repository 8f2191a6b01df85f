from types import SimpleNamespace

import pytest

from pulling.transport import width
from pulling.transport.width import MOST_IN_FLIGHT, Leisure, Width


@pytest.fixture
def allowed(monkeypatch):
    """Give the width after a second in which the process computed for `busy` seconds. Hops are given by their ages."""

    def allowed(answered, running, busy, times=20_000):
        monkeypatch.setattr(width, "monotonic", lambda: 0)
        monkeypatch.setattr(width, "process_time", lambda: 0)
        monkeypatch.setattr(width, "leisure", Leisure())
        monkeypatch.setattr(width, "monotonic", lambda: 1)
        monkeypatch.setattr(width, "process_time", lambda: busy)
        subject = Width(least=2, step=0.001)
        for age in answered * times:
            subject.note(SimpleNamespace(began=1 - age))
        subject.adjust(SimpleNamespace(began=1 - age) for age in running)
        return subject.allowed

    return allowed


@pytest.mark.parametrize(
    ("answered", "running", "expected"),
    [([], [], 2), ([0.0002], [0.001], 2), ([0.0205], [], 20), ([0.0002], [1, 1], 10), ([2], [], MOST_IN_FLIGHT)],
)
def test_the_width_follows_the_servers_time_and_the_stalled_requests(allowed, answered, running, expected):
    assert allowed(answered, running, busy=0) == expected


def test_a_quick_answer_among_slow_ones_does_not_narrow_the_line(allowed):
    assert allowed([0.0205] * 9 + [0.0001], [], busy=0, times=100) == 18


def test_the_delay_that_a_busy_process_causes_is_not_put_down_to_the_server(allowed):
    assert allowed([0.02], [0.1, 0.1], busy=0.9) == 2


def test_however_busy_the_process_a_request_that_hangs_makes_room_for_others(allowed):
    assert allowed([0.001], [1], busy=1.5) == 6


def test_a_line_opens_more_connections_only_as_its_answers_earn_them(allowed):
    assert [allowed([0.02], [], busy=0, times=times) for times in (10, 100)] == [2, 8]
