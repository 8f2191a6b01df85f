from time import monotonic
from types import SimpleNamespace

import pytest

from pulling.transport import width
from pulling.transport.width import MOST_IN_FLIGHT, Width


@pytest.fixture(autouse=True)
def _still_clock(monkeypatch):
    now = monotonic()
    monkeypatch.setattr(width, "monotonic", lambda: now)


def hops(*ages):
    return [SimpleNamespace(began=width.monotonic() - age) for age in ages]


@pytest.mark.parametrize(
    ("answered", "running", "allowed"),
    [([], [], 2), ([0.0002, 0.02], [0.001], 2), ([0.0205], [], 22), ([0.0002], [1, 1], 10), ([2], [], MOST_IN_FLIGHT)],
)
def test_the_width_follows_the_quickest_answer_and_the_stalled_requests(answered, running, allowed):
    subject = Width(least=2, step=0.001)
    for hop in hops(*answered):
        subject.note(hop)
    subject.adjust(hops(*running))
    assert subject.allowed == allowed
