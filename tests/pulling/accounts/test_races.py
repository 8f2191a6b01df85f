"""What happens to an account while the site, its handlers and the workers all act on it."""

import threading
from contextlib import ExitStack, contextmanager

import pytest
from django.db import connection, transaction

from pulling import Priority, Request
from pulling.models import Pull, QueuedPull, ScheduledPull
from pulling.running import credentials
from pulling.testing import respond
from pulling.testing.runtime import SynchronousRuntime
from scheduled_actions.engine import queue
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, statuses
from tests.site.customers import Plain, Tenant, Tenants
from tests.site.feeds import provider_and_feed
from tests.site.marks import marks
from tests.support.cluster import PATIENCE

pytestmark = pytest.mark.django_db
LONGEST_BLOCK = 15  # Seconds. More than a slow machine needs, and less than MySQL's lock timeout.


@pytest.fixture
def open_transaction(transactional_db):
    """Makes a call on another connection, which commits after the block. The block must not wait for that."""
    if connection.vendor == "sqlite":
        pytest.skip("SQLite has one writer at a time.")

    @contextmanager
    def opened(call):
        called, may_commit, gave_up = threading.Event(), threading.Event(), []

        def run():
            with transaction.atomic():
                call()
                called.set()
                gave_up.append(not may_commit.wait(LONGEST_BLOCK))
            connection.close()

        (thread := threading.Thread(target=run)).start()
        assert called.wait(PATIENCE)
        try:
            yield
        finally:
            may_commit.set()
            thread.join()
        assert gave_up == [False], "The worker waited for the site's transaction."

    return opened


def test_a_claim_does_not_wait_for_a_remove_that_is_yet_to_commit(open_transaction):
    Plain.provider.for_account(1).configure(rate="9/h")
    Plain.pull_many([Request("/a", account=1), Request("/b", account=2)])
    with open_transaction(Plain.provider.for_account(1).remove), respond(ANY):
        drain()
        assert [pull.account for pull in Pull.objects.all()] == ["2"]


def test_a_pull_that_commits_during_a_remove_is_sent_or_discarded(monkeypatch):
    discard_all = queue.discard_all

    def pull_once_none_is_left(jobs):
        count = discard_all(jobs)
        if not count and not asked:
            asked.append(Plain.pull("/a", account=1))
        return count

    asked = []
    monkeypatch.setattr(queue, "discard_all", pull_once_none_is_left)
    Plain.provider.for_account(1).remove()
    with respond(ANY):
        drain()
    assert (len(statuses()), QueuedPull.objects.count()) == (1, 0)


def test_remove_finds_the_schedule_of_a_handler_that_commits_meanwhile(monkeypatch):
    discard_all, made = queue.discard_all, []

    def schedule_first(jobs):
        made.append(made or Plain.schedule("k", "/a", every=60, account=1))
        return discard_all(jobs)

    monkeypatch.setattr(queue, "discard_all", schedule_first)
    Plain.provider.for_account(1).remove()
    assert made
    assert not ScheduledPull.objects.exists()


def test_a_handler_that_removes_its_account_leaves_no_validator_for_the_next(monkeypatch):
    monkeypatch.setattr(Tenant, "on_response", lambda self, response: Tenants.for_account(7).remove())
    with respond({"/a": (200, "", {"ETag": "1"})}) as sent:
        for _ in range(2):
            Tenant.pull("/a", account=7)
            drain()
    assert ["if-none-match" in each.headers for each in sent] == [False, False]


def test_an_account_keeps_its_place_in_line_while_it_logs_in(monkeypatch):
    """At the back of a long line, its credentials would have expired or been forgotten by its next turn."""
    monkeypatch.setattr(Tenants, "ttl", None)
    monkeypatch.setattr(credentials, "MOST_HELD", 8)
    Tenant.pull_many([Request("/a", account=number) for number in range(30)])
    with respond(ANY):
        drain()
    assert (statuses(), len(marks("login"))) == (["succeeded"] * 30, 30)


@pytest.mark.parametrize("moment", ["login", "redirect", "answer"])
def test_a_worker_serves_other_accounts_while_the_site_has_ones_row_locked(open_transaction, monkeypatch, moment):
    def lock_the_row_at(now):
        if now == moment and not locked:
            locked.append(stack.enter_context(open_transaction(lambda: account.configure(rate="99/m"))))

    feed = provider_and_feed(f"LockedAt{moment}", account_rate="100/m", credentials=lambda _: lock_the_row_at("login"))
    locked, stack, account = [], ExitStack(), feed.provider.for_account(1)
    monkeypatch.setattr(SynchronousRuntime, "most_pulls", lambda self: 32)
    feed.pull("/a", account=1)
    feed.pull("/c", account=2, priority=Priority.LOW)
    answers = {
        "/a": lambda request: lock_the_row_at("redirect") or (302, "", {"Location": "/b"}),
        "/b": lambda request: lock_the_row_at("answer") or "ok",
        "/c": lambda request: commit_once_locked(),
    }

    def commit_once_locked():
        """Until then, each answer leads to one more request."""
        if not locked:
            feed.pull("/c?again", account=2, priority=Priority.LOW, dedupe_key=len(sent))
        stack.close()
        return "ok"

    with stack, respond(answers) as sent:
        advance(1)
    assert (len(locked), set(statuses()), QueuedPull.objects.count()) == (1, {"succeeded"}, 0)
