"""Pages that share a transaction, in a pool with real threads."""

import threading
from collections import defaultdict

import orjson
import pytest
from django.db import connection, transaction

from logging_json import log_context
from pulling import paging
from pulling.models import AccountState, Pull, SyncRun
from pulling.running.costs import FeedCost
from pulling.running.handler_pool import HandlerPool
from pulling.running.provider_limits import ProviderLimits
from pulling.syncs.lane import SyncLane
from scheduled_actions.engine import Job, db
from tests.pulling.helpers import answered, attempts_of
from tests.pulling.syncs.helpers import Forge, Issues, counts, issue, titles, variant
from tests.site.models import Issue
from tests.support.cluster import wait_for
from tests.support.shifts import BareShift

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.database]
ACCOUNTS = ["1", "2", "3"]


@pytest.fixture(autouse=True)
def _pages_wait_for_their_group(monkeypatch):
    """Or a thread that is slow to start would leave some of them to a second one."""
    monkeypatch.setattr("pulling.running.handler_pool.GATHER", 1000)


def page(account, title="open", following="?page=2"):
    return {"items": [issue(int(account), title), issue(10, f"of {account}")], "next": following}


class Pages:
    """Three runs, each with its first page claimed."""

    def __init__(self):
        self.sync = variant(paging=paging.NextUrl("next"), records="items", row=self._row())
        self.seen, self.runs, self.results = [], {}, []
        for account in ACCOUNTS:
            with log_context(asked_for=account):
                self.runs[account] = self.sync.run(account=account, repo="site")
        shift = BareShift("syncs")
        for job in shift.claim(10):
            SyncLane().take(shift, job)
        limits = ProviderLimits(Forge.dotted_path)
        limits.has_turns = True
        self.attempts = attempts_of(limits)

    def _row(self):
        return lambda sync, record: self.seen.append(sync.account) or Issues.row(sync, record)

    def handle(self, pages=(), *, headers=None, meanwhile=lambda: None):
        bodies = {account: page(account) for account in ACCOUNTS} | dict(pages)
        costs = defaultdict(FeedCost)
        costs[self.sync].note(0.001, 0.001)
        pool = HandlerPool(BareShift("pulls"), costs, self.results.append)
        pool.add(
            [answered(each, orjson.dumps(bodies[each.request.account]), headers=headers) for each in self.attempts]
        )
        wait_for(lambda: pool.check_threads() or meanwhile() or len(self.results) == len(self.attempts))
        pool.close()

    def counts(self):
        return [counts(run) for run in self.runs.values()]


def commits():
    return Pull.objects.values("ended_at").distinct().count()


def next_pages():
    return {job.queue[-1]: job for job in Job.objects.filter(ref__startswith="syncpage", ref__endswith="/1")}


def test_pages_of_several_accounts_commit_together_and_each_keeps_its_own_context():
    (pages := Pages()).handle({"3": page("3", following=None)})
    assert (commits(), pages.seen, pages.counts()) == (1, [*"112233"], [{"created": 2}] * 3)
    assert [titles(customer=each) for each in ACCOUNTS] == [{int(a): "open", 10: f"of {a}"} for a in ACCOUNTS]
    assert {account: orjson.loads(job.context)["asked_for"] for account, job in next_pages().items()} == {
        "1": "1",
        "2": "2",
    }
    assert [job.ref for job in Job.objects.ready().filter(lane="syncs")] == [pages.runs["3"].job_ref]


def test_pages_that_spend_an_allowance_store_it_and_are_written_alone():
    (pages := Pages()).handle(headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "30"})
    assert (commits(), pages.counts()) == (3, [{"created": 2}] * 3)
    assert AccountState.objects.filter(allowances__isnull=False).count() == 3


def test_a_bad_value_or_a_loop_leaves_the_group_whole():
    (pages := Pages()).handle({"1": page("1", "long" * 9), "2": page("2", following="/repos/site/issues")})
    assert (commits(), pages.counts()) == (1, [{"created": 1, "rejected": 1}, {"created": 2}, {"created": 2}])
    assert set(next_pages()) == {"1", "3"}
    assert "loop" in SyncRun.objects.get(account="2").progress


@pytest.mark.parametrize(
    ("body", "its_counts", "goes_on"),
    [(page("2", "forbidden"), {"created": 1, "rejected": 1}, True), ({"error": "no list"}, {}, False)],
)
def test_after_an_error_each_page_is_written_alone_and_once(body, its_counts, goes_on):
    (pages := Pages()).handle({"2": body})
    assert pages.counts() == [{"created": 2}, its_counts, {"created": 2}]
    assert set(next_pages()) == ({"1", "2", "3"} if goes_on else {"1", "3"})
    assert [bool(result.error) for result in pages.results].count(True) == (not goes_on)


def test_a_lost_claim_or_a_cancelled_run_stops_only_its_own_page():
    pages = Pages()
    Job.objects.filter(pk=pages.attempts[0].job.id).update(claim=1)
    pages.runs["2"].cancel()
    pages.handle()
    assert (pages.counts(), set(next_pages())) == ([{}, {}, {"created": 2}], {"3"})
    assert set(Issue.objects.values_list("customer", flat=True)) == {"3"}


@pytest.mark.skipif(db.has_one_writer(), reason="One writer holds up all others.")
def test_a_locked_row_of_one_account_holds_up_no_other():
    row, pages = Issue.objects.create(customer="1", repo="site", number=1, title="old"), Pages()
    locked, released = threading.Event(), threading.Event()

    def hold():
        with transaction.atomic():
            Issue.objects.select_for_update().get(pk=row.pk)
            locked.set()
            released.wait(60)
        connection.close()

    (holder := threading.Thread(target=hold)).start()
    locked.wait(60)
    pages.handle(meanwhile=lambda: released.set() if len(pages.results) == 2 else None)
    holder.join()
    assert (pages.results[-1].attempt.request.account, pages.counts()[0]) == ("1", {"created": 1, "updated": 1})


def test_a_sync_with_a_hook_that_may_have_effects_forms_no_groups():
    observing = type("Observing", (Forge,), {"observe": lambda self, response: None})
    hooks = [{name: lambda *arguments: None} for name in ("on_change", "check", "on_response")]
    assert not any(variant(**each)._forms_groups for each in (*hooks, {"provider": observing}))
