from datetime import timedelta

import pytest
from django.db import connection

from pulling import Credentials, Priority, Request
from pulling.models import ProviderState
from pulling.running.provider_limits import ProviderLimits
from pulling.running.states import State
from pulling.testing import in_turn, respond
from scheduled_actions.engine import clock
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import ANY, claim_from, paths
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
    assert len(claim_from(Metered)[0].slots) == 1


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

    first, second = claim_from(*feeds), claim_from(*feeds)

    assert [(len(grant.jobs), len(grant.slots)) for grant in first] == [(10, 0), (0, 0), (3, 3), (1, 0), (4, 0)]
    assert [len(grant.jobs) for grant in second] == [2, 0, 0, 0, 0]
    states = [State.READY, State.DISABLED, State.QUOTA_SPENT, State.AT_MAX_IN_FLIGHT, State.AT_MAX_IN_FLIGHT]
    assert [grant.state for grant in first] == states
    assert all(job.code == feed.dotted_path for feed, grant in zip(feeds, first, strict=True) for job in grant.jobs)


def test_one_claim_takes_twins_on_different_origins_from_one_of_them_only():
    origins = ["http://one.test", "http://two.test"]
    Anywhere.pull_many([Request(origin, dedupe_key="k") for origin in origins * 2])
    assert [len(grant.jobs) for grant in claim_from(*map(ProviderLimits, origins))] == [2, 0]


def test_an_origin_whose_row_was_pruned_gets_another():
    limits = ProviderLimits("http://one.test")
    claim_from(limits)
    ProviderState.objects.all().delete()
    Anywhere.pull("http://one.test/a")
    assert [len(claim_from(limits)[0].jobs) for _ in range(2)] == [0, 1]


@pytest.mark.skipif(connection.vendor != "postgresql", reason="Other databases claim queue by queue.")
@pytest.mark.parametrize(("limits", "count"), [({}, 3), ({"rate": "100/s", "max_in_flight": 8}, 6)])
def test_many_new_providers_cost_as_few_statements_as_one(django_assert_num_queries, monkeypatch, limits, count):
    feeds = [provider_and_feed(f"OneOfMany{number}", **limits) for number in range(30)]
    for feed in feeds:
        feed.pull_many(["/a", "/b"])
    monkeypatch.setattr(clock, "_sync", lambda: None)
    with django_assert_num_queries(count):
        grants = claim_from(*feeds)
    assert [len(grant.jobs) for grant in grants] == [2] * 30


def test_a_claim_stops_at_its_bytes_and_always_takes_one():
    Recording.pull_many([Request(f"/{number}", method="POST", data=b"." * 100_000) for number in range(10)])
    assert [len(claim_from(Recording, max_bytes=size)[0].jobs) for size in (1, 300_000)] == [1, 3]


def test_redirects_and_401s_count_against_a_quota_under_drain(monkeypatch):
    monkeypatch.setattr(Metered.provider, "credentials", lambda self: Credentials(headers={"Key": "k"}))
    Metered.pull_many(["/a", "/c"])
    with respond(ANY | {"/a": in_turn(401, (302, "", {"Location": "/b"}))}) as sent:
        advance(30)
        assert paths(sent) == "aab"
        advance(40)
    assert paths(sent) == "aabc"


def test_a_redirect_that_finds_the_quota_spent_waits_for_it():
    Metered.pull_many(["/a", "/b", "/c"])
    with respond(ANY | {"/c": (302, "", {"Location": "/d"})}) as sent:
        advance(70)
    assert (paths(sent), Metered.statistics().succeeded) == ("abccd", 3)


def test_a_renamed_provider_shares_one_limit_with_clusters_that_have_its_old_name():
    old, new = provider_and_feed("Before", rate="5/h"), provider_and_feed("After", rate="5/h")
    old.pull_many([f"/{number}" for number in range(10)])
    new.pull_many([f"/{number}" for number in range(10)])
    in_old_code, in_new_code = ProviderLimits(old.provider.dotted_path), ProviderLimits(new.provider.dotted_path)
    in_new_code.former_names = [in_old_code.name]
    claims = [claim_from(limits, pulls=2)[0] for limits in [in_old_code, in_new_code] * 2]
    assert [len(grant.slots) for grant in claims] == [2, 2, 1, 0]
