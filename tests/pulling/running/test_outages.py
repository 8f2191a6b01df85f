from datetime import timedelta
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pulling import Poll, Request
from pulling.models import Pull, QueuedPull
from pulling.running import outages
from pulling.running.outages import Outage
from pulling.testing import respond
from scheduled_actions.engine import queue
from scheduled_actions.testing import advance, now
from tests.pulling.helpers import statuses
from tests.site.feeds import Light, Other, Recording, is_ready

pytestmark = pytest.mark.django_db
OUTAGES = [502, 503, 504, ConnectionRefusedError]


class Provider:
    """Fails every request during the given periods, in seconds from when it is made."""

    def __init__(self, failure, *periods):
        self.failure, self.periods, self.began, self.refused = failure, periods, now(), []

    def __call__(self, request):
        seconds = (now() - self.began).total_seconds()
        if any(start <= seconds < end for start, end in self.periods):
            self.refused.append(seconds)
            return self.failure
        return "ok"


def many(count, path="/a"):
    return [f"{path}?{number}" for number in range(count)]


@pytest.mark.parametrize("failure", [*OUTAGES, TimeoutError])
@pytest.mark.parametrize("feed", [Light, Recording])
def test_an_outage_fails_no_pull_and_costs_the_provider_few_requests(feed, failure):
    feed.pull_many(many(40))
    with respond({"/a": (provider := Provider(failure, (0, 300)))}):
        advance(299)
        assert (statuses(), feed.provider.state().down) == ([], True)
        advance(32)
    assert (statuses(), feed.provider.state().down) == (["succeeded"] * 40, False)
    assert len(provider.refused) < 45
    assert max(later - earlier for earlier, later in pairwise(provider.refused)) <= 30


@pytest.mark.parametrize("failure", OUTAGES)
def test_under_the_default_rule_a_lone_pull_waits_out_an_outage_with_no_try_used(failure):
    Light.pull("/a")
    with respond({"/a": (provider := Provider(failure, (0, 600)))}):
        advance(631)
    assert (statuses(), Pull.objects.get().tries) == (["succeeded"], 1)
    waits = [moment - provider.refused[0] for moment in provider.refused[:8]]
    assert waits == pytest.approx([0, 1, 2, 4, 8, 16, 32, 62], abs=0.1)


@pytest.mark.parametrize(
    ("feed", "failure", "requests"), [(Light, 500, 4), (Light, TimeoutError, 4), (Recording, 503, 3)]
)
def test_a_lone_pull_uses_its_tries_on_what_may_be_its_own_fault_or_under_its_own_rule(feed, failure, requests):
    feed.pull("/a")
    with respond({"/a": failure}) as sent:
        advance(60)
    assert (statuses(), len(sent)) == (["failed"], requests)


@pytest.mark.parametrize("count", [1, 15])
def test_an_outage_that_lasts_too_long_fails_its_pulls(monkeypatch, count):
    monkeypatch.setattr(outages, "LONGEST_OUTAGE", 200)
    Light.pull_many([*many(count), Request("/a", expires=100)])
    with respond({"/a": 503}):
        advance(190)
        assert statuses() == ["expired"]
        advance(60)
    assert statuses()[1:] == ["failed"] * count


@pytest.mark.parametrize("status", [500, 503])
def test_broken_urls_fail_and_hold_up_the_good_ones_for_seconds_at_most(status):
    Light.pull_many([*many(60, "/broken"), *many(5)])
    with respond({"/a": "ok", "/broken": status}):
        advance(5)
        assert statuses() == ["succeeded"] * 5
        for _ in range(8):
            Light.pull("/a")
            advance(5)
    assert (Light.statistics().failed, QueuedPull.objects.count()) == (60, 0)


def test_a_provider_that_comes_back_for_a_moment_fails_no_pull():
    Light.pull_many(many(15))
    with respond({"/a": Provider(503, (0, 20), (25, 400))}):
        advance(24)
        Light.pull_many(many(15, "/a?later"))
        advance(500)
    assert set(statuses()) == {"succeeded"}


def test_an_outage_holds_back_no_other_provider_and_a_poll_waits_for_its_end():
    Light.pull_many(many(15))
    with respond({"/a": Provider(503, (0, 100)), "/b": "ok", "/export": {"ready": True}}):
        advance(1)
        Other.pull("/b")
        advance(0)
        assert statuses() == ["succeeded"]
        poll = Poll(Light.request("/export")).until_true(is_ready).static_delay(5).max_errors(1).execute()
        advance(140)
    poll.refresh_from_db()
    assert poll.status == "succeeded"


def test_a_post_waits_out_refused_connections():
    Light.pull("/a", method="POST")
    with respond({"/a": Provider(ConnectionRefusedError, (0, 100))}):
        advance(timedelta(minutes=3))
    assert statuses() == ["succeeded"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.booleans(), st.floats(0.001, 100)), max_size=60))
def test_a_provider_is_down_only_after_many_failures_in_a_row_and_is_soon_probed(events):
    outage, at, in_a_row, job = Outage(), 1e9, 0, queue.NO_JOB._replace(outage_at=None)
    for fails, gap in events:
        at += gap
        outage = outage.after_failure(job, at) if fails else outage.after_answer(job, at)
        in_a_row = in_a_row + 1 if fails else 0
        assert (outage.failing_since is not None) == fails
        if outage.is_down(at):
            assert in_a_row >= outages.DOWN_AFTER_PULLS
            assert at < outage.after_probe(at).probe_at <= at + outages.LONGEST_WAIT
