import threading
from dataclasses import dataclass

import pytest
from asgiref.sync import async_to_sync
from django.db import transaction

import workflows
from pulling import Feed, Priority, Since, Throttled, Token
from pulling.models import FetchedPage, Pull, QueuedPull, RejectedRecord, ScheduledPull, SyncRun, SyncState, UnseenRow
from pulling.syncs import turns
from pulling.testing import in_turn, respond
from scheduled_actions.engine import Job, bulk
from scheduled_actions.testing import advance, drain
from tests.pulling.syncs.helpers import (
    OURS,
    PATH,
    Forge,
    Issues,
    Tracker,
    at,
    counts,
    finish,
    issue,
    synced,
    titles,
    variant,
)
from tests.support.threads import in_threads
from tests.support.vendors import needs_row_locks

pytestmark = pytest.mark.django_db


def since_of(run):
    return run.sent[0].params.get("since")


def pages_of(sent):
    return [int(request.params.get("page", 1)) for request in sent]


def stuck_on_page_two(tracker, **options):
    tracker.before = lambda page: page == 2 and 500
    run = synced(tracker, **options)
    assert (run.status, run.pages) == ("running", 1)
    tracker.before = lambda page: None
    return run


def test_a_run_joins_the_callers_transaction_and_leaves_no_job():
    with transaction.atomic():
        Issues.run(**OURS)
        transaction.set_rollback(True)
    run = async_to_sync(Issues.arun)(**OURS)
    assert (SyncRun.objects.get(), run.status) == (run, "queued")
    finish(run, Tracker(7))
    assert (run.status, run.full, run.pages, counts(run), run.error) == ("completed", True, 3, {"created": 7}, "")
    assert not Job.objects.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"repo": "site"}, "account is required"),
        ({"account": 7}, "repo is required"),
        (OURS | {"state": "open"}, "takes no state. .* its shared: account, repo"),
        (OURS | {"ful": True}, r"takes no ful. .* run\(\) are full, force, priority, delay;"),
        (OURS | {"repo": ".."}, "no segment"),
        (OURS | {"repo": "x" * 21}, "at most 20"),
        (OURS | {"repo": object()}, "JSON cannot hold"),
        (OURS | {"force": True}, "force needs full"),
        (OURS | {"delay": "soon"}, "delay"),
    ],
)
def test_a_bad_call_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        Issues.run(**options)
    assert not SyncRun.objects.exists()


def test_an_account_must_be_in_scope_or_shared():
    scope = {"customer": "owner", "repo": "repo"}
    with pytest.raises(ValueError, match="takes no account"):
        variant(scope=scope).run(owner="a", **OURS)
    assert synced([issue(1)], variant(scope=scope, shared=["account"]), owner="a").created == 1


def test_a_keyword_is_one_segment_of_the_path():
    run = variant(path="/{account}/{repo}").run(account="a b", repo="x/y?z")
    assert finish(run, [], "/a b/x/y%3Fz").sent[0].url == "https://forge.example.com/a%20b/x%2Fy%3Fz"


def test_a_run_that_a_handler_asks_for_has_its_account():
    feed = variant(Feed, provider=Forge, on_response=lambda *_: Issues.run(repo="site"))
    feed.pull(PATH, account=9)
    with respond({PATH: [issue(1)]}):
        drain()
    assert titles(customer="9") == {1: "open"}


def test_check_and_on_error_may_read_the_keywords():
    seen = []
    sync = variant(
        check=lambda self, response: seen.append(self.keywords), on_error=lambda self, *_: seen.append(self.account)
    )
    synced([], sync), synced(404, sync)
    assert seen == [{"repo": "site"}, "7"]


def test_the_next_run_asks_from_the_newest_change_less_the_overlap():
    tracker = Tracker(2)
    tracker.records[1] = issue(1, minute=60)
    assert since_of(synced(tracker)) is None
    assert (since_of(run := synced(tracker)), run.full, counts(run)) == (at(55), False, {"unchanged": 1})
    tracker.records.clear()
    assert [since_of(synced(tracker)), since_of(synced(tracker))] == [at(55), at(55)]
    assert since_of(synced(tracker, full=True)) is None
    assert since_of(synced(tracker, account=8)) is None


def test_a_time_in_the_future_moves_the_bookmark_no_further_than_the_start_by_the_providers_clock():
    tracker = Tracker(4)
    tracker.records[4] = issue(4, minute=10**8)
    tracker.before = lambda page: setattr(tracker, "minute", 1000 * page)
    synced(tracker)
    assert since_of(synced(tracker)) == at(995)


@pytest.mark.parametrize(
    ("format", "sent"), [("%s", "1577840400"), ("%Y/%m/%d %H:%M", "2020/01/01 01:00"), (lambda when: when.hour, "1")]
)
def test_the_bookmark_is_sent_in_any_format(format, sent):
    sync = variant(since=Since("updated_at", "since", overlap=0, format=format))
    synced([issue(1, minute=60)], sync)
    assert since_of(synced([], sync)) == sent


def test_a_retry_goes_on_from_the_page_that_failed_and_only_then_does_the_bookmark_move():
    tracker = Tracker(7)
    tracker.before = lambda page: page == 2 and 403
    run = synced(tracker)
    assert (run.status, run.created, SyncState.objects.get().bookmark) == ("failed", 3, "")
    assert "403" in run.error
    tracker.before = lambda page: None
    assert run.retry()
    assert not run.retry()
    assert (pages_of(finish(run, tracker).sent), run.status, run.created, run.error) == ([2, 3], "completed", 7, "")
    assert SyncState.objects.get().bookmark


def test_a_page_is_retried_for_about_an_hour():
    run = Issues.run(**OURS)
    with respond({PATH: in_turn(500, "<html>Back soon</html>")}):
        advance("50m")
        assert SyncRun.objects.get().status == "running"
        advance("15m")
    run.refresh_from_db()
    assert (run.status, "not JSON" in run.error) == ("failed", True)


def test_a_throttled_page_is_asked_for_again():
    def check(self, response):
        if "errors" in response.text:
            raise Throttled(5)

    run = variant(check=check).run(**OURS)
    with respond({PATH: in_turn(429, {"errors": 1}, [issue(1)])}):
        advance(60)
    assert (counts(run), run.pages) == ({"created": 1}, 1)


@pytest.mark.usefixtures("still_clock")
def test_runs_take_turns_and_those_that_wait_merge():
    first = stuck_on_page_two(tracker := Tracker(4))
    waiting = [Issues.run(**OURS), Issues.run(account="7", repo="site", full=True), Issues.run(**OURS)]
    delayed = Issues.run(delay=600, **OURS)
    assert synced([], account=8).status == "completed"
    assert SyncRun.objects.filter(status="queued").count() == 4
    with respond({PATH: tracker}) as sent:
        advance(60)
    assert (pages_of(sent), counts(first)) == ([2, 1, 2], {"created": 4})
    assert [(counts(run), run.status, run.full) for run in waiting] == [({"unchanged": 4}, "completed", True)] * 3
    assert (counts(delayed), delayed.status) == ({}, "queued")


def test_merged_runs_fail_and_are_retried_together():
    first, second = Issues.run(**OURS), Issues.run(**OURS, priority=Priority.HIGH)
    assert (finish(second, 500).status, QueuedPull.objects.get().priority) == ("running", Priority.HIGH)
    QueuedPull.objects.cancel()
    assert (finish(first, 500).status, first.error) == ("failed", "The request for its page was cancelled.")
    assert second.retry()
    assert (len(finish(first, [issue(1)]).sent), counts(second), second.status) == (1, {"created": 1}, "completed")


def test_every_run_has_the_rejections_that_it_counts():
    first, merged = Issues.run(**OURS), synced([issue("bad")])
    assert [(counts(run), run.rejections.count()) for run in (first, merged)] == [({"rejected": 1}, 1)] * 2
    assert Issues.apply(issue(1), **OURS).rejections.count() == 0


@needs_row_locks
@pytest.mark.django_db(transaction=True)
def test_a_run_that_is_cancelled_as_the_first_ever_begins_does_not_merge_into_that():
    first, second = Issues.run(**OURS), Issues.run(**OURS)
    is_cancelled, has_begun = threading.Event(), threading.Event()

    def cancel():
        with transaction.atomic():
            second.cancel()
            is_cancelled.set()
            has_begun.wait(0.5)  # The other waits for this commit, so this only gives it the time to get that far.

    def begin():
        is_cancelled.wait()
        with transaction.atomic():
            turns.lock_state(first, create=True)
            turns.take_turn(first)
        has_begun.set()

    in_threads(cancel, begin)
    assert SyncRun.objects.get(pk=second.pk).status == "cancelled"


def test_retrying_failed_pulls_passes_over_the_pages_of_runs():
    synced(404)
    variant(Feed, provider=Forge).pull(PATH)
    with respond({PATH: 404}):
        drain(raise_errors=False)
    assert Pull.objects.retry() == 1


@pytest.mark.usefixtures("still_clock")
def test_a_cancelled_run_keeps_its_pages_and_gives_up_its_turn():
    run = stuck_on_page_two(tracker := Tracker(4))
    dropped, following = Issues.run(**OURS), Issues.run(**OURS)
    drain()
    assert (run.cancel(), run.cancel(), dropped.cancel(), run.status) == (True, False, True, "cancelled")
    assert (len(titles()), QueuedPull.objects.count()) == (3, 0)
    assert (finish(following, tracker).full, counts(following)) == (True, {"created": 1, "unchanged": 3})


def test_a_page_in_flight_when_its_run_is_cancelled_and_retried_is_written_once():
    tracker, run = Tracker(7), Issues.run(**OURS)
    once = iter([lambda: run.cancel() and run.retry()])
    tracker.before = lambda page: page == 2 and next(once, bool)() and None
    assert (finish(run, tracker).status, run.pages, counts(run)) == ("completed", 3, {"created": 7})


def test_a_run_whose_page_vanished_asks_for_it_again():
    run = stuck_on_page_two(tracker := Tracker(4))
    bulk.delete(Job.objects.filter(ref=run.page_ref))
    with respond({PATH: tracker}):
        advance("61m")
    assert counts(run) == {"created": 4}


def test_an_error_in_first_request_fails_the_run():
    run = variant(first_request=lambda self, since: 1 / 0).run(**OURS)
    with pytest.raises(ZeroDivisionError):
        drain()
    assert (counts(run), run.status, Job.objects.count()) == ({}, "failed", 0)


def test_a_token_is_sent_back_and_a_410_starts_a_full_run():
    sync = variant(since=Token("next", param="token"), records="items")
    synced({"items": [issue(1)], "next": "t1"}, sync)
    assert synced({"items": [], "next": None}, sync).sent[0].params == {"token": "t1"}
    run = synced(lambda request: 410 if request.params else {"items": [issue(2)], "next": "t2"}, sync)
    assert (run.status, run.full, titles()) == ("completed", True, {2: "open"})
    assert (synced(410, sync).status, synced({"items": []}, sync).full) == ("failed", True)


def test_a_schedule_runs_in_full_now_and_then():
    for _ in range(2):
        scheduled = Issues.schedule(every=300, full_every=900, **OURS)
    Issues.schedule(every=300, delay="1d", account=8, repo="site")
    with respond({PATH: Tracker(1)}) as sent:
        advance(1300)
    assert ["since" not in request.params for request in sent] == [True, False, False, True, False]
    assert (ScheduledPull.objects.count(), scheduled.key, scheduled.cancel()) == (2, "repo=site", True)


def test_ticks_do_not_pile_up_behind_a_run():
    Forge.for_account(7).disable()
    Issues.schedule(every=60, **OURS)
    advance(600)
    assert sorted(SyncRun.objects.values_list("status", flat=True)) == ["queued", "running"]


@dataclass
class Onboarding(workflows.Work):
    outcome: str = ""

    def start(self):
        Issues.run(**OURS)
        return self.pause_for(Issues.run(**OURS), then=self.synced, on_failure=self.failed)

    def synced(self, event):
        self.outcome = f"created {event.data['created']}"

    def failed(self, event):
        self.outcome = "failed"


@pytest.mark.parametrize(("answer", "outcome"), [([issue(1)], "created 1"), (404, "failed")])
def test_a_workflow_waits_for_a_run(answer, outcome):
    assert finish(workflows.start(Onboarding()), answer).work.outcome == outcome


def test_a_workflow_hears_that_its_run_went_with_its_account():
    unit = finish(workflows.start(Onboarding()), 500)
    Forge.for_account(7).remove()
    assert finish(unit, 500).work.outcome == "failed"


def test_removing_an_account_drops_its_runs_and_bookmarks():
    synced([issue(1), issue("bad")]), synced([issue(1)], account=8)
    stuck_on_page_two(Tracker(4), full=True)
    Issues.run(**OURS)
    Forge.for_account(7).remove()
    assert (SyncRun.objects.get().account, SyncState.objects.get().account) == ("8", "8")
    assert (RejectedRecord.objects.count(), UnseenRow.objects.count(), QueuedPull.objects.count()) == (0, 0, 0)
    assert synced([issue(1)]).full


def test_a_new_base_url_drops_the_bookmark_and_is_where_pages_come_from():
    synced(tracker := Tracker(4))
    Forge.for_account(7).configure(base_url="https://own.example.com")
    run = synced(tracker)
    assert (run.status, run.full, run.sent[1].url.split("/")[2]) == ("completed", True, "own.example.com")


def test_old_runs_are_pruned_with_their_notes_and_bookmarks_stay():
    synced([issue(1), issue("bad")]), synced(404, full=True)
    advance("400d")
    advance(1)
    assert [model.objects.count() for model in (SyncRun, RejectedRecord, UnseenRow, FetchedPage)] == [0] * 4
    assert not synced([]).full
