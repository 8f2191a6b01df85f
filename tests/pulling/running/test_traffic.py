from unittest.mock import Mock

import pytest

from pulling.running import traffic
from pulling.running.gate import Grant
from pulling.running.port import Port
from pulling.transport import Fetch
from tests.site.feeds import Other, provider_and_feed


@pytest.mark.django_db
def test_providers_that_always_want_slots_take_turns_with_each_other_and_the_rest(monkeypatch, server):
    asked = []

    def refuse(asks, who):
        asked.extend(ask.gate.name for ask in asks)
        return [Grant([], [])] * len(asks)

    monkeypatch.setattr(traffic, "admit", refuse)
    monkeypatch.setattr(traffic, "_ports", {})
    monkeypatch.setattr(traffic.claiming, "queues_with_work", lambda lane: [Other.provider.dotted_path])
    worker = traffic.Traffic(Mock(claim_by=lambda take: take(None), persist=lambda work: work()))
    feeds = [provider_and_feed(f"Hungry{number}", rate="100/s") for number in range(2 * traffic.LIMITED_AT_ONCE)]
    for feed in feeds:
        port = Port(feed.provider.dotted_path, Mock(), Mock())
        port.line.submit([Fetch("GET", server.url("/never"))])
        worker._count(port, 1)
    worker._look_around()

    for _ in range(3):
        worker._attend_all()

    assert set(asked) == {feed.provider.dotted_path for feed in [*feeds, Other]}
