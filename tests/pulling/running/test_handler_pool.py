import threading
from collections import defaultdict
from itertools import count
from unittest.mock import Mock

import pytest

from pulling import Feed, Request
from pulling.running.attempt import Outcome, PullAttempt
from pulling.running.costs import FeedCost
from pulling.running.handler_pool import HandlerPool
from pulling.running.outages import NO_OUTAGE
from scheduled_actions.engine import queue
from tests.pulling.helpers import answered
from tests.support.cluster import wait_for
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db(transaction=True)


class Harness:
    """A pool with real threads. Handlers note their paths, and those of a path that begins with /held then wait."""

    def __init__(self):
        self.begun, self.results, self.released, self.costs = [], [], threading.Event(), defaultdict(FeedCost)
        self.shift, self.ids = BareShift("pulls"), count(1)
        self.pool = HandlerPool(self.shift, self.costs, self.results.append)

    def feed(self, **options):
        def on_response(_, response):
            self.begun.append(response.request.url)
            if response.request.url.startswith("/held"):
                self.released.wait(60)

        return type("Pooled", (Feed,), {"atomic": False, "on_response": on_response, **options})

    def add(self, feed, *paths, priority=0):
        job = queue.NO_JOB._replace(priority=priority, context="", ref=None)
        fetches = [
            answered(PullAttempt(job._replace(id=next(self.ids)), feed, Request(path), True, (), NO_OUTAGE, 0))
            for path in paths
        ]
        self.pool.add(fetches)
        return fetches

    def until(self, fact):
        wait_for(lambda: self.pool.check_threads() or fact())


@pytest.fixture
def harness(settings):
    settings.PACELINE = {"HANDLER_THREADS": 1}
    yield (harness := Harness())
    harness.released.set()
    harness.pool.withdraw(bool, older_than=0)
    harness.pool.close()


def test_responses_are_handled_by_priority_and_then_arrival_under_a_deadline(harness):
    feed = harness.feed(handler_timeout=7)
    harness.add(feed, "/held")
    harness.until(lambda: harness.begun)
    fetches = harness.add(feed, "/c", "/d", priority=5) + harness.add(feed, "/a", "/b")
    harness.released.set()
    harness.until(lambda: len(harness.results) == 5)
    assert harness.begun == ["/held", "/a", "/b", "/c", "/d"]
    assert {result.decision.outcome for result in harness.results} == {Outcome.SUCCEEDED}
    assert not any(fetch.response for fetch in fetches)
    harness.shift.add_thread.return_value.begin.assert_called_with(fetches[1].tag.job.id, 7)


def test_a_feed_uses_all_the_shared_threads_and_no_spare_one(settings):
    settings.PACELINE = {"HANDLER_THREADS": 3}
    harness = Harness()
    harness.add(harness.feed(), *(f"/held/{number}" for number in range(6)))
    harness.until(lambda: len(harness.begun) == 3 and harness.pool.longest_wait(0) > 0.2)
    assert harness.pool.longest_wait(-1) == 0
    assert harness.pool.backlog == 3
    harness.released.set()
    harness.until(lambda: len(harness.results) == 6)
    harness.pool.close()


def test_slow_feeds_cannot_keep_out_an_urgent_or_a_quick_one(harness):
    quick = harness.feed()
    harness.add(quick, "/first")
    harness.until(lambda: harness.results)
    harness.costs[quick].seconds = 0
    for number in range(3):
        harness.add(harness.feed(), f"/held/{number}", f"/held/{number}/again")
    harness.until(lambda: len(harness.begun) == 3)

    harness.add(harness.feed(), "/urgent", priority=-1)
    harness.add(quick, "/quick")

    harness.until(lambda: len(harness.results) == 3)
    assert harness.begun == ["/first", "/held/0", "/held/1", "/urgent", "/quick"]


def test_a_heavy_feed_yields_while_pulls_as_urgent_must_hit_their_send_times(harness):
    heavy = harness.feed()
    harness.costs[heavy].note(100, 100)
    harness.pool.timed_priority = 0
    harness.add(heavy, "/heavy/1", "/heavy/2")
    harness.add(harness.feed(), "/light")
    harness.until(lambda: len(harness.results) == 2)
    assert harness.begun == ["/heavy/1", "/light"]

    harness.pool.timed_priority = 1
    harness.until(lambda: len(harness.results) == 3)


def test_what_waits_can_be_taken_back_and_is_then_not_handled(harness):
    feed = harness.feed()
    _, wanted, _ = harness.add(feed, "/held", "/taken", "/left")
    harness.until(lambda: harness.begun)
    assert harness.pool.withdraw(lambda fetch: fetch.url == "/taken", older_than=0) == [wanted]
    harness.released.set()
    harness.until(lambda: len(harness.results) == 2)
    assert harness.begun == ["/held", "/left"]


def test_a_thread_that_cannot_be_started_is_tried_again(harness, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", Mock(side_effect=RuntimeError))
        harness.add(harness.feed(), "/a")
    harness.until(lambda: harness.results)
    assert harness.begun == ["/a"]


def test_a_large_batch_outweighs_a_lone_response_in_a_feeds_cost():
    cost = FeedCost()
    cost.note(0.005, 0.005)
    cost.note(0.02, 0.01, responses=200)
    assert (cost.seconds, cost.cpu_seconds) == pytest.approx((0.0001, 0.00005))


def test_responses_that_arrive_during_a_batch_share_the_next_though_threads_are_free(harness, monkeypatch):
    monkeypatch.setattr("pulling.running.handler_pool.BLOCKED", 1000)
    harness.pool._shared_threads = 4

    def on_responses(_, responses):
        harness.begun.append([response.request.url for response in responses])
        harness.released.wait(60)

    feed = type("Batched", (Feed,), {"atomic": False, "on_responses": on_responses})
    harness.costs[feed].note(0.001, 0.001)
    harness.add(feed, "/a")
    harness.until(lambda: harness.begun)
    harness.add(feed, "/b"), harness.add(feed, "/c")
    assert (harness.pool.backlog, len(harness.pool._threads)) == (2, 1)
    harness.released.set()
    harness.until(lambda: len(harness.results) == 3)
    assert harness.begun == [["/a"], ["/b", "/c"]]
