import math
from datetime import timedelta

import pytest
from django.db import connection

from pulling import Priority, Request
from pulling.models import ProviderState
from pulling.running.gate import Ask, Gate, admit
from pulling.testing import respond
from scheduled_actions.engine import clock
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import ANY, paths
from tests.site.feeds import (
    Anywhere,
    FourAtATime,
    Metered,
    OneAtATime,
    Other,
    Recording,
    provider_and_feed,
)

pytestmark = pytest.mark.django_db


def gates(*feeds):
    return [Gate(feed.provider.dotted_path) for feed in feeds]


def ask(gates, most=10):
    return admit([Ask(gate, most, lookahead=0.1) for gate in gates], Claimant("pulls", 1, 1, 1))


def test_order_is_priority_then_arrival():
    for path, priority in zip("abcd", [Priority.MEDIUM, Priority.HIGH] * 2, strict=True):
        Recording.pull(path, priority=priority)
    with respond(ANY) as sent:
        drain()
    assert paths(sent) == "bdac"


def test_quotas_allow_a_burst_and_then_hold():
    Metered.pull_many(list("abcdef"))
    with respond(ANY) as sent:
        for seconds, count in [(59, 3), (3, 5), (3400, 5), (300, 6)]:
            advance(seconds)
            assert len(sent) == count


def test_expired_pulls_use_no_quota():
    Metered.pull_many([Request(path, expires=now() - timedelta(seconds=1)) for path in "abc"] + ["/d"])
    assert len(ask(gates(Metered))[0].slots) == 1


def test_twins_on_different_origins_keep_to_their_own():
    Anywhere.pull("http://one.test/a", dedupe_key="k")
    Anywhere.pull("http://two.test/b", dedupe_key="k")
    ProviderState.objects.named("http://one.test").disable()
    with respond(ANY) as sent:
        drain()
    assert paths(sent) == "b"


def test_in_one_claim_each_provider_is_held_to_its_own_limits():
    feeds = Recording, Other, Metered, OneAtATime, FourAtATime
    for feed in feeds:
        feed.pull_many(list("abcdefghijkl"))
    Other.provider.disable()

    first, second = ask(gates(*feeds)), ask(gates(*feeds))

    assert [(len(grant.jobs), len(grant.slots)) for grant in first] == [(10, 0), (0, 0), (3, 3), (1, 0), (4, 0)]
    assert [len(grant.jobs) for grant in second] == [2, 0, 0, 0, 0]
    assert [grant.again_at for grant in first if grant.closed] == [math.inf]
    assert all(job.code == feed.dotted_path for feed, grant in zip(feeds, first, strict=True) for job in grant.jobs)


def test_one_claim_takes_twins_on_different_origins_from_one_of_them_only():
    origins = ["http://one.test", "http://two.test"]
    Anywhere.pull_many([Request(origin, dedupe_key="k") for origin in origins * 2])
    assert [len(grant.jobs) for grant in ask([Gate(origin) for origin in origins])] == [2, 0]


def test_an_origin_whose_row_was_pruned_gets_another():
    gate = Gate("http://one.test")
    ask([gate])
    ProviderState.objects.all().delete()
    Anywhere.pull("http://one.test/a")
    assert [len(ask([gate])[0].jobs) for _ in range(2)] == [0, 1]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Other databases claim queue by queue.")
@pytest.mark.parametrize(("limits", "count"), [({}, 3), ({"rate": "100/s", "max_in_flight": 8}, 6)])
def test_many_new_providers_cost_as_few_statements_as_one(django_assert_num_queries, monkeypatch, limits, count):
    feeds = [provider_and_feed(f"OneOfMany{number}", **limits) for number in range(30)]
    for feed in feeds:
        feed.pull_many(["/a", "/b"])
    monkeypatch.setattr(clock, "_sync", lambda: None)
    with django_assert_num_queries(count):
        grants = ask(gates(*feeds))
    assert [len(grant.jobs) for grant in grants] == [2] * 30
