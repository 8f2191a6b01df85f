from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.db import OperationalError

from pulling import Priority, Request, Retry
from pulling.models import Pull, QueuedPull, ScheduledPull
from pulling.testing import respond
from scheduled_actions import CronTrigger, IntervalTrigger
from scheduled_actions.testing import advance, drain, now
from tests.site.feeds import Anywhere, Recording, Supplied, TenPerSecond
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


@pytest.fixture
def ticks(still_clock):
    """The whole seconds, from the start of the test, at which `/a` was pulled."""
    began, moments = now(), []
    with respond({"/a": lambda request: moments.append(int((now() - began).total_seconds())) or "ok", "/b": "ok"}):
        yield moments


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"key": ""}, "key"),
        ({"requests": None}, "requests"),
        ({"requests": 5}, "requests"),
        ({"every": 0}, "every"),
        ({"trigger": CronTrigger("@daily")}, "every and trigger"),
        ({"every": None, "times": 3}, "times"),
        ({"every": None, "trigger": CronTrigger("0 0 30 2 *")}, "never fire"),
    ],
)
def test_a_bad_schedule_is_refused(options, field):
    with pytest.raises(ValueError, match=field):
        Recording.schedule(**{"key": "k", "requests": "/a", "every": 5} | options)
    assert not ScheduledPull.objects.exists()


def test_a_schedule_ticks_its_times_after_its_delay_and_then_goes(ticks):
    Recording.schedule("k", "/a", every=20, delay=5, times=3)
    advance(1000)
    assert ticks == [5, 25, 45]
    assert not ScheduledPull.objects.exists()


def test_with_no_pace_it_pulls_once_and_can_be_scheduled_again(ticks):
    for _ in range(2):
        Recording.schedule("k", "/a", delay=10)
        advance(5)
        Recording.schedule("k", "/a", delay=10)
        advance(95)
    assert ticks == [10, 110]


def test_a_two_second_feed_makes_sixty_requests_in_two_minutes(ticks):
    Recording.schedule("k", "/a", every=2)
    advance(118.5)
    assert len(ticks) == 60


def test_an_unchanged_call_keeps_its_phase_and_a_new_pace_counts_from_the_last_tick(ticks):
    Recording.schedule("k", "/a", every=100)
    advance(50)
    Recording.schedule("k", "/a", every=100)
    Recording.schedule("k", "/b", every=1, replace=False)
    advance(65)
    assert ScheduledPull.objects.filter(key__startswith="k").reschedule(every=20) == 1
    advance(30)
    Recording.schedule("k", "/a", every=100)
    advance(100)
    assert ticks == [0, 100, 120, 140, 240]


def test_keys_that_differ_in_case_or_feed_are_different_schedules():
    for feed, key in [(Recording, "a"), (Recording, "A"), (Recording, "a "), (Recording, "a"), (Supplied, "a")]:
        feed.schedule(key, "/a", every=5)
    assert ScheduledPull.objects.count() == 4


def test_cancelling_ends_the_ticks_and_its_waiting_pulls_but_not_another_callers(ticks):
    Recording.provider.disable()
    Recording.schedule("k", ["/a", "/b"], every=5)
    Recording.pull("/a")
    advance(60)
    assert QueuedPull.objects.count() == 3

    assert ScheduledPull.objects.cancel() == 1
    Recording.provider.enable()
    advance(60)

    assert ticks == [60]
    assert Pull.objects.filter(status="cancelled").count() == 2


def test_a_handler_can_cancel_its_own_schedule(ticks, monkeypatch):
    monkeypatch.setattr(Recording, "on_response", lambda self, response: ScheduledPull.objects.filter(key="k").cancel())
    Recording.schedule("k", "/a", every=5)
    advance(60)
    assert (ticks, Pull.objects.get().status) == ([0], "succeeded")


def test_a_disable_survives_scheduling_again_and_enabling_keeps_the_phase(ticks):
    Recording.schedule("k", "/a", every=20)
    advance(1)
    assert ScheduledPull.objects.disable() == 1
    assert not Recording.schedule("k", "/a", every=20).enabled
    advance(49)
    assert [ScheduledPull.objects.pull_now(), ScheduledPull.objects.enable(), ScheduledPull.objects.pull_now()] == [
        0,
        1,
        1,
    ]
    advance(11)
    assert ticks == [0, 50, 60]


def test_a_new_priority_reaches_the_pulls_that_wait():
    Recording.provider.disable()
    Recording.schedule("k", Request("/a", priority=Priority.LOW), every=5)
    drain()
    ScheduledPull.objects.reschedule(priority=Priority.HIGHEST)
    assert QueuedPull.objects.get().priority == Priority.HIGHEST


@pytest.mark.parametrize("account", [None, "ann"])
def test_a_reset_gives_the_pulls_that_wait_their_own_priorities_back(account, monkeypatch):
    monkeypatch.setattr(Recording, "priority", Priority.HIGH)
    Recording.provider.disable()
    Recording.schedule("k", [Request("/a", priority=Priority.LOW), "/b"], every=5, account=account)
    drain()
    ScheduledPull.objects.reschedule(priority=Priority.LOWEST, override=True)
    ScheduledPull.objects.reset()
    assert [pull.priority for pull in QueuedPull.objects.order_by("pk")] == [Priority.LOW, Priority.HIGH]


def test_a_schedule_goes_on_after_its_pull_has_used_every_try():
    TenPerSecond.schedule("k", "/a", every=100)
    with respond({"/a": 500}) as sent:
        advance(150)
    assert (len(sent), len(marks("gave up"))) == (20, 2)


def test_a_tick_stands_in_for_a_retry_that_is_further_off(monkeypatch):
    monkeypatch.setattr(Recording, "retry", Retry(times=2000, delay=1000))
    Recording.schedule("k", "/a", every=10)
    with respond({"/a": 500}) as sent:
        advance(55)
    assert (len(sent), QueuedPull.objects.count()) == (6, 1)


def test_supplied_requests_are_fresh_at_each_tick_and_a_failure_loses_only_its_own():
    Supplied.schedule("t", every=10, times=3)
    with respond({"/t-1": "ok", "/t-3": "ok"}) as sent:
        with pytest.raises(RuntimeError, match="no list today"):
            advance(15)
        assert "no list today" in ScheduledPull.objects.get().error
        advance(100)
    assert len(sent) == 2
    assert not ScheduledPull.objects.exists()


def test_supplied_requests_do_not_pile_up_behind_a_provider_that_is_off():
    Supplied.provider.disable()
    Supplied.schedule("t", every=10)
    advance(100)
    assert QueuedPull.objects.count() == 1


def test_a_schedule_that_has_gone_bad_is_flagged_and_stops_no_other(ticks):
    bad = Recording.schedule("bad", "/b", every=10)
    Recording.schedule("good", "/a", every=10)
    ScheduledPull.objects.filter(pk=bad.pk).update(stored_templates=[{"url": 1}])
    drain()
    assert ticks == [0]
    assert "cannot be read" in ScheduledPull.objects.get(pk=bad.pk).problem


@pytest.mark.usefixtures("still_clock")
def test_one_throttled_origin_does_not_hold_up_a_supplied_schedules_others(monkeypatch):
    def scheduled_requests(self, scheduled):
        return [f"http://{host}.test/{host}?tick={scheduled.fired}" for host in "ab"]

    monkeypatch.setattr(Anywhere, "scheduled_requests", scheduled_requests)
    Anywhere.schedule("k", every=60)
    with respond({"/a": (429, "", {"Retry-After": "3600"}), "/b": "ok"}) as sent:
        advance(299)
    assert (len(sent), QueuedPull.objects.count()) == (1 + 5, 1)


def test_one_url_may_have_its_options_beside_it():
    (request,) = Recording.schedule("k", "/a", every=5, params={"page": 2}, properties={"id": 1}).requests
    assert (request.params, request.properties) == ({"page": "2"}, {"id": 1})


def test_a_new_pace_keeps_the_schedules_bounds(ticks):
    Recording.schedule("k", "/a", trigger=CronTrigger("@daily", start_at=now() + timedelta(seconds=100), times=2))
    ScheduledPull.objects.reschedule(trigger=IntervalTrigger(30))
    advance(1000)
    assert ticks == [100, 130]


def test_a_fault_of_the_database_does_not_lose_a_tick(ticks, monkeypatch):
    monkeypatch.setattr(Supplied, "scheduled_requests", Mock(side_effect=[OperationalError("deadlock detected"), "/a"]))
    Supplied.schedule("once")
    advance(10)
    assert (len(ticks), ScheduledPull.objects.count()) == (1, 0)
