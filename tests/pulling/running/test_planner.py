from unittest.mock import Mock

import pytest

from pulling.running import planner
from pulling.running.access import NO_ACCESS
from pulling.running.capacity import Capacity
from pulling.running.channel import ProviderChannel
from pulling.running.claim import Grant
from pulling.running.costs import FeedCost
from pulling.running.planner import ClaimPlanner, Heads
from pulling.running.provider_limits import ProviderLimits
from pulling.running.shares import Batch
from pulling.running.states import State
from pulling.running.window import FIRST, Window
from scheduled_actions.engine import clock, queue
from tests.site.feeds import Other, TenPerSecond, provider_and_feed


class Harness:
    def __init__(self, most_pulls=1000):
        self.capacity, self.shift = Capacity(lambda: most_pulls), Mock(rank=lambda: (0, 1))
        self.planner = ClaimPlanner(self.capacity)

    def ready(self, name=Other.provider.dotted_path, priority=0, now=0):
        limits = ProviderLimits(name)
        channel = ProviderChannel(limits, Mock())
        self.planner.note_ready({channel: Heads((priority, 1))}, now)
        return channel

    def plan(self, now=0, handler_wait=0):
        return self.planner.plan(
            self.shift, now, leaving=False, handler_wait=lambda priority: handler_wait * (priority >= 0)
        )

    def claim(self, now=0, **options):
        """Grant all that is asked for, and return how many pulls each channel got."""
        requests = self.plan(now, **options)
        for channel, request in requests.items():
            jobs = [queue.NO_JOB._replace(priority=channel.best_priority, payload="")] * request.pulls
            self.capacity.add(channel, [Mock(job=job) for job in jobs])
            self.planner.note_grant(channel, request, Grant([Batch(jobs, NO_ACCESS)]), now)
        return {channel: request.pulls for channel, request in requests.items()}


@pytest.fixture(autouse=True)
def _one_clock(monkeypatch):
    monkeypatch.setattr(clock, "stand_in", lambda: 0)


def test_channels_that_are_empty_or_held_back_are_not_looked_at_until_their_time():
    harness = Harness()
    empty, paused = harness.ready("http://empty.test"), harness.ready("http://paused.test")
    requests = harness.plan()
    harness.planner.note_grant(empty, requests[empty], Grant([], []), 0)
    harness.planner.note_grant(paused, requests[paused], Grant([], [], State.PAUSED, 0.3), 0)
    harness.planner.note_ready({paused: Heads((0, 2))}, 0)

    assert (harness.plan(), harness.planner.next_due_at()) == ({}, 0.3)
    assert (empty.state, paused.state) == (State.EMPTY, State.PAUSED)
    assert list(harness.plan(0.3)) == [paused]


def test_providers_that_always_want_slots_take_turns_with_each_other_and_the_rest():
    harness = Harness()
    feeds = [provider_and_feed(f"Hungry{number}", rate="100/s") for number in range(2 * planner.LIMITED_A_CLAIM)]
    channels = {harness.ready(feed.provider.dotted_path) for feed in [*feeds, Other]}
    asked = set()
    for now in (1, 2, 3):
        for channel, request in harness.plan(now).items():
            asked.add(channel)
            harness.planner.note_grant(channel, request, Grant([], [], State.RATE_LIMITED, now), now)
    assert asked == channels


def test_a_full_window_takes_only_pulls_that_are_more_urgent_than_those_in_it():
    harness = Harness()
    channel = harness.ready(priority=100)
    assert (harness.claim(1), harness.claim(1), channel.state) == ({channel: FIRST}, {}, State.WINDOW_FULL)
    harness.planner.note_ready({channel: Heads((-100, 9))}, 1.1)
    request = harness.plan(1.1)[channel]
    assert (request.pulls, request.max_priority) == (FIRST, -100)


def test_a_window_grows_though_results_have_made_room_in_it_before_each_claim():
    harness = Harness()
    channel = harness.ready()
    for now in range(1, 7):
        job = queue.NO_JOB._replace(priority=0, payload="")
        harness.capacity.remove(channel, [Mock(job=job)] * harness.claim(now)[channel])
    assert channel.window.size == 64


def test_a_backlog_leaves_room_for_other_providers_and_they_for_an_urgent_one():
    harness = Harness(most_pulls=160)
    bulk = harness.ready("http://bulk.test")
    bulk.window.size = 1000
    assert harness.claim(1) == {bulk: 140}
    others = [harness.ready(f"http://{number}.test", now=1) for number in range(5)]
    assert harness.claim(2) == dict(zip(others, [4, 4, 2], strict=False))
    urgent = harness.ready("http://urgent.test", priority=-1, now=2)
    assert harness.claim(3) == {urgent: 4}


def test_while_handlers_are_far_behind_a_provider_holds_one_pull():
    harness = Harness()
    channel = harness.ready()
    assert [harness.claim(now, handler_wait=5) for now in (1, 2)] == [{channel: 1}, {}]
    assert (channel.state, harness.planner.has_room(harness.shift, 2)) == (State.WORKER_FULL, False)


def test_less_urgent_responses_that_wait_for_a_handler_do_not_narrow_an_urgent_feed():
    harness = Harness()
    channel = harness.ready(priority=-1)
    assert harness.claim(1, handler_wait=5) == {channel: FIRST}


@pytest.mark.parametrize(("rank", "served"), [((0, 1), {"timed", "bulk"}), ((0, 2), {"timed"}), ((1, 2), {"bulk"})])
def test_two_workers_keep_timed_pulls_apart_from_heavy_handlers(rank, served):
    harness = Harness()
    harness.shift.rank, sharing = lambda: rank, harness.planner.sharing
    channels = {"timed": harness.ready(TenPerSecond.provider.dotted_path), "bulk": harness.ready()}
    for channel, cpu_seconds in zip(channels.values(), [0.0001, 0.2], strict=True):
        cost = FeedCost()
        cost.note(cpu_seconds, cpu_seconds)
        sharing.note_handlers(channel, [cost], 1)
        sharing.note_claim(channel, filled_window=False, now=1)
    sharing.note_timed_pull(0, 1)

    assert set(harness.plan(1)) == {channels[name] for name in served}
    assert harness.planner.has_room(harness.shift, 1) == (rank[1] == 2)


@pytest.mark.parametrize(
    ("elapsed", "size", "handler_seconds", "limit"),
    [(0.001, 2000, 0.00005, 1024), (8, 100, 0.5, 64), (0.01, 100, 10, 4), (0.1, 5_000_000, 0.001, 29)],
)
def test_a_window_grows_to_what_can_soon_be_handled(elapsed, size, handler_seconds, limit):
    window = Window()
    window.note_answers([Mock(elapsed=elapsed, size=size)], handler_seconds)
    for second in range(20):
        window.note_full(second)
    assert window.size == limit
