"""Batches of pulls, polls and sync runs."""

from unittest.mock import Mock

import pytest

from pulling import Feed, Poll, Provider
from pulling.models import Pull, QueuedPull, ScheduledPull, SyncRun
from pulling.testing import respond
from scheduled_actions import batch
from scheduled_actions.batches import joining
from scheduled_actions.engine import clock, lanes, members
from scheduled_actions.models import Batch, Execution, Job
from scheduled_actions.testing import advance, drain
from tests.pulling.syncs.helpers import OURS, PATH, Issues, Tracker, variant
from tests.site.batched import branch, report, reports, state
from tests.site.marks import marks
from tests.site.queued import add
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db
LISTS = {"/first": {"next": "/second"}, "/second": {}, "/late": {"later": "/second"}, "/gone": 404}


class Shop(Provider):
    base_url = "https://shop.example.com"


class Pages(Feed):
    provider = Shop

    def on_response(self, response):
        body = response.json()
        if "cancel" in body:
            Batch.objects.filter(name=body["cancel"]).cancel()
        if "next" in body:
            self.pull(body["next"])
        if "later" in body:
            self.pull(body["later"], delay=60)
            add.using(delay=60).enqueue(1)

    def on_error(self, request, error):
        add.enqueue(0)


class ManyPages(Feed):
    provider = Shop

    def on_responses(self, responses):
        add.using(delay=60).enqueue(len(responses))


@pytest.fixture(autouse=True)
def sent():
    with respond(LISTS | {"/cancel": {"cancel": "ours", "next": "/second"}, PATH: Tracker(7)}) as sent:
        yield sent


def paths(sent):
    return [request.path for request in sent]


@pytest.mark.parametrize("account", [None, 7])
@pytest.mark.usefixtures("still_clock")
def test_pulls_join_with_their_follow_ups_and_whatever_their_handlers_ask_for(account):
    with batch("ours", then=report) as ours:
        failing = Pages.pull_many(["/gone", "/first"], account=account)[0]
        Pages.pull("/late", account=account, delay=10)
    assert state(ours) == ("running", {"pending": 3})
    advance(69)
    assert state(ours) == ("running", {"pending": 2, "succeeded": 4, "failed": 1})
    advance(2)
    assert (state(ours), reports()) == (("completed", {"succeeded": 6, "failed": 1}), ["ours"])
    failure = ours.failures.get()
    assert (failure.job_id, "404" in failure.error) == (failing.id, True)


def test_an_expired_pull_fails_and_one_of_a_removed_account_is_cancelled():
    for account in (7, 8):
        Shop.for_account(account).disable()
    with batch("ours") as ours:
        Pages.pull("/second", account=7, expires=30)
        Pages.pull("/second", account=8)
    advance(31)
    assert state(ours) == ("running", {"pending": 1, "failed": 1})
    Shop.for_account(8).remove()
    drain()
    assert state(ours) == ("completed", {"failed": 1, "cancelled": 1})


def test_a_schedule_does_not_join():
    with batch("ours") as ours:
        Pages.schedule("first", "/first", every=60)
        ScheduledPull.objects.pull_now()
        add.enqueue(1)
    advance(61)
    assert state(ours) == ("completed", {"succeeded": 1})


def test_riders_end_with_their_twin_and_what_it_asks_for_joins_every_batch(sent):
    Pages.schedule("first", "/first", every="1d")
    with batch("ours") as ours:
        Pages.pull_many(["/first", "/first"])
    with batch("theirs") as theirs:
        Pages.pull("/first")
    drain()
    assert paths(sent) == ["/first", "/second"]
    assert (state(ours), state(theirs)) == (("completed", {"succeeded": 3}), ("completed", {"succeeded": 2}))


@pytest.mark.parametrize("other", ["in a batch", "in none", "cancelled too"])
def test_cancelling_spares_what_another_rider_still_wants(sent, other):
    with batch("ours") as ours:
        Pages.pull("/late")
    if other == "in none":
        Pages.pull("/late")
    else:
        with batch("theirs") as theirs:
            Pages.pull("/late")
    drain()
    ours.cancel()
    if other == "cancelled too":
        theirs.cancel()
    advance(60)
    assert state(ours) == ("cancelled", {"succeeded": 1, "cancelled": 2})
    assert paths(sent) == (["/late"] if other == "cancelled too" else ["/late", "/second"])
    if other == "in a batch":
        assert state(theirs) == ("completed", {"succeeded": 3})
    assert not Job.objects.exists()


@pytest.mark.parametrize("account", [None, 7])
def test_what_a_pull_in_flight_asks_for_after_a_cancel_is_not_sent(sent, account):
    with batch("ours") as ours:
        Pages.pull("/cancel", account=account)
    drain()
    assert (paths(sent), state(ours)) == (["/cancel"], ("cancelled", {"succeeded": 1, "cancelled": 1}))
    assert (Pull.objects.filter(status="cancelled").count(), QueuedPull.objects.count()) == (1, 0)


class Overtaken(Pages):
    def on_response(self, response):
        self.pull("/second", account=response.request.account), branch.enqueue("ok")
        Batch.objects.update(status="cancelled")  # As by a cancel that cannot see these two yet.


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("account", [None, 7])
def test_what_a_handler_asked_for_before_a_cancel_and_commits_after_it_cannot_be_claimed(monkeypatch, sent, account):
    # In a cluster, a worker may claim them before the dispatcher has summed their tallies.
    monkeypatch.setattr(members, "clock", Mock(wraps=clock, time=lambda: clock.time() + 1))
    with batch("ours") as ours:
        Overtaken.pull("/first", account=account)
    drain()
    advance(2)
    assert (paths(sent), marks("ran")) == (["/first"], [])
    assert state(ours) == ("cancelled", {"succeeded": 1, "cancelled": 2})


def test_what_on_responses_asks_for_joins():
    with batch("ours") as ours:
        ManyPages.pull("/second")
    drain()
    assert state(ours) == ("running", {"pending": 1, "succeeded": 1})


def is_there(result):
    return True


def is_never_there(result):
    return False


def ask(result):
    branch.enqueue("ok")


def test_a_poll_is_one_member_and_what_its_callback_asks_for_joins():
    with batch("ours") as ours:
        Poll(Pages.request("/second")).static_delay(10).until_true(is_there).then(ask).execute()
        Poll(Pages.request("/second")).static_delay(10).until_true(is_never_there).timeout(60).then(ask).execute()
    advance(120)
    assert state(ours) == ("completed", {"succeeded": 2, "failed": 1})
    assert ours.failures.get().error == "It timed out."


def asking():
    return variant(on_change=lambda self, created, updated, removed: add.enqueue(len(created)))


def test_a_run_is_one_member_and_what_its_code_asks_for_joins():
    with batch("ours") as ours:
        run = asking().run(**OURS)
        Issues.run(account=7, repo="gone")
    with respond({"/repos/gone/issues": 404, PATH: Tracker(7)}):
        drain()
    run.refresh_from_db()
    assert (run.pages, state(ours)) == (3, ("completed", {"succeeded": 4, "failed": 1}))
    assert "404" in ours.failures.get().error


def test_runs_that_merge_end_together_and_share_what_they_ask_for():
    sync = asking()
    sync.run(**OURS)
    with batch("ours") as ours:
        sync.run(**OURS)
    with batch("theirs") as theirs:
        sync.run(**OURS)
    drain()
    assert (Execution.objects.count(), state(ours), state(theirs)) == (3, *[("completed", {"succeeded": 4})] * 2)


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_timeout_cancels_a_run_unless_it_has_merged_with_one_that_is_wanted(is_shared):
    account = Issues.provider.for_account(7)
    account.disable()
    with batch("ours", then=report, timeout="1h") as ours:
        Issues.run(**OURS)
    if is_shared:
        Issues.run(**OURS)
    advance("1h")
    assert (state(ours), reports()) == (("completed", {"cancelled": 1}), ["ours"])
    account.enable()
    drain()
    assert set(SyncRun.objects.values_list("status", flat=True)) == {"completed" if is_shared else "cancelled"}
    assert state(ours) == ("completed", {"cancelled": 1})


def test_a_shared_run_goes_on_though_its_job_was_put_off_with_a_cancelled_batchs_latecomers():
    with batch("ours") as ours:
        leader = Issues.run(**OURS)
    Issues.run(**OURS)
    lanes.named("syncs").take(shift := BareShift("syncs"), *shift.claim(1))
    Job.objects.filter(ref=leader.job_ref).update(wake_at=clock.now() + joining.UNTIL_CANCELLED)
    ours.cancel()
    assert Job.objects.get(ref=leader.job_ref).state == Job.State.READY
    drain()
    assert set(SyncRun.objects.values_list("status", flat=True)) == {"completed"}


def test_the_run_of_a_removed_account_is_cancelled():
    with batch("ours") as ours:
        Issues.run(**OURS)
    Issues.provider.for_account(7).remove()
    drain()
    assert state(ours) == ("completed", {"cancelled": 1})
