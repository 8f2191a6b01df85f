"""Kept responses, and replaying them."""

from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import OperationalError

from pulling import Feed, Throttled
from pulling.models import KeptResponse, ProviderState, Pull, QueuedPull
from pulling.running import replay_lane
from pulling.testing import respond
from scheduled_actions.engine import Claimant, claiming, clock, pruning
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import statuses
from tests.pulling.syncs.helpers import issue, synced, titles, variant
from tests.site.feeds import Base, Light
from tests.site.models import Issue, Write

pytestmark = pytest.mark.django_db
ANSWERS = {"/a": "a", "/b": "b", "/c": "c", "/gone": 404}


@pytest.fixture
def feed():
    class Mendable(Feed):
        provider, error, seen = Base, None, []

        def on_response(self, response):
            self.seen.append(response)
            Write.objects.create(name=response.text)
            Light.pull("/next", delay="300d")
            if self.error:
                raise self.error

    return Mendable


def pull(feed, *paths, error=None, **options):
    feed.error = error
    for path in paths:
        feed.pull(path, **options)
    with respond(ANSWERS):
        drain(raise_errors=False)
    feed.error = None


def test_by_default_only_what_a_handler_failed_on_is_kept_until_a_replay_succeeds(feed):
    pull(feed, "/c")
    pull(feed, "/a", "/b", "/gone", error=RuntimeError("a bug"), properties={"n": 1}, account=7)
    assert all(data.startswith("gAAAA") for data in KeptResponse.objects.values_list("data", flat=True))
    advance(60)
    assert Pull.objects.order_by("-pk").replay() == 2
    drain()
    _, a, b, *again = feed.seen
    assert [(each.text, each.replayed, each.request.account, each.request.properties) for each in again] == [
        (text, True, "7", {"n": 1}) for text in "ab"
    ]
    assert not a.replayed
    assert abs(again[1].received_at - b.received_at) < timedelta(milliseconds=1)
    assert statuses() == ["succeeded"] * 3 + ["failed"]
    assert [each.account for each in QueuedPull.objects.order_by("pk")] == [None, "7", "7"]
    assert (Write.objects.count(), KeptResponse.objects.count(), Pull.objects.replay()) == (3, 0, 0)


def test_follow_ups_are_dropped_once_a_pull_has_ever_succeeded(feed):
    feed.keep_responses = "7d"
    pull(feed, "/a")
    for feed.error, status in ((Throttled(60), "failed"), (None, "succeeded")):
        assert Pull.objects.get().replay() == 1
        drain()
        assert statuses() == [status]
    assert (Write.objects.count(), QueuedPull.objects.count(), feed.statistics().succeeded) == (2, 1, 1)
    assert not any(row.paused for row in ProviderState.objects.all())


def test_replays_queued_twice_ask_for_their_follow_ups_once(feed):
    feed.keep_responses = "7d"
    pull(feed, "/a", error=RuntimeError("a bug"))
    assert Pull.objects.replay() + Pull.objects.all()[:1].replay() == 2
    drain()
    assert (Write.objects.count(), QueuedPull.objects.count()) == (2, 1)


@pytest.mark.parametrize("options", [{"keep_responses": False}, {"stream": True, "keep_responses": "1d"}])
def test_what_is_never_kept(feed, options):
    pull(type("Unkept", (feed,), options), "/a", error=RuntimeError("a bug"))
    assert (statuses(), KeptResponse.objects.count(), Pull.objects.get().replay()) == (["failed"], 0, 0)


@pytest.mark.parametrize(("kept_for", "days", "left"), [("7d", 6, (1, 1)), ("7d", 8, (0, 0)), ("1h", 0.5, (1, 0))])
def test_a_response_lasts_for_its_own_duration(feed, monkeypatch, kept_for, days, left):
    feed.keep_responses = kept_for
    pull(feed, "/a")
    monkeypatch.setattr(pruning, "ago", lambda seconds: clock.at(clock.time() + days * 86_400 - seconds))
    pruning.prune()
    assert (Pull.objects.count(), KeptResponse.objects.filter(part=0).count()) == left


def test_removing_an_account_deletes_its_responses_and_its_replays(feed):
    feed.keep_responses = "7d"
    pull(feed, "/a", account=1)
    pull(feed, "/b", account=2)
    assert Pull.objects.replay() == 2
    Base.for_account(1).remove()
    drain()
    assert [each.text for each in feed.seen if each.replayed] == ["b"]
    assert (KeptResponse.objects.filter(part=0).count(), Pull.objects.filter(account="1").replay()) == (1, 0)


def test_a_handler_that_removes_its_account_leaves_no_response(feed):
    feed.keep_responses, feed.on_response = "7d", lambda self, response: Base.for_account(1).remove()
    pull(feed, "/a", account=1)
    assert (statuses(), KeptResponse.objects.count()) == (["succeeded"], 0)


def test_on_responses_gets_replays_in_order_by_the_batch_and_by_account():
    calls = []

    class Many(Feed):
        provider, keep_responses = Base, "1d"

        def on_responses(self, responses):
            calls.append("".join(each.text for each in responses))

    pull(Many, "/a", "/b", account=1)
    pull(Many, "/c", account=2)
    calls.clear()
    Pull.objects.replay()
    drain()
    assert calls == ["ab", "c"]


def test_a_feeds_replays_wait_for_the_one_that_runs_or_is_postponed(feed):
    pull(feed, "/a", "/b", error=RuntimeError("a bug"))
    Pull.objects.replay()
    claims = [replay_lane._claim(Claimant("replays", cluster, 1, claiming.new_token())) for cluster in (1, 2)]
    assert list(map(len, claims)) == [1, 0]
    Job.objects.update(state=Job.State.READY, claim=None)
    feed.error = OperationalError("server closed the connection")
    drain()
    feed.error = None
    advance(10)
    assert list(Write.objects.order_by("pk").values_list("name", flat=True)) == ["a", "b"]


def test_a_response_under_another_secret_key_says_so(feed, settings):
    pull(feed, "/a", error=RuntimeError("a bug"))
    settings.SECRET_KEY = "another"
    Pull.objects.replay()
    drain()
    assert "SECRET_KEY" in Pull.objects.get().error
    assert not Job.objects.filter(lane="replays").exists()


def test_a_syncs_page_is_written_again_after_its_run_would_have_been_pruned(monkeypatch):
    synced([issue(1), issue(2)], variant(keep_responses="7d"))
    Issue.objects.filter(number=2).delete()
    monkeypatch.setattr(pruning, "ago", lambda seconds: clock.at(clock.time() + 3 * 86_400 - seconds))
    pruning.prune()
    assert Pull.objects.replay() == 1
    drain()
    assert titles(customer="7", repo="site") == {1: "open", 2: "open"}


def test_the_command_and_the_admin_replay(feed, admin_client):
    pull(feed, "/a", "/b", error=RuntimeError("a bug"))
    first, second = Pull.objects.order_by("pk")
    call_command("pulls", "replay", str(first.pk))
    assert "Replay" in admin_client.get(f"/admin/pulling/pull/{second.pk}/change/", follow=True).text
    drain()
    assert statuses() == ["succeeded", "failed"]
    call_command("pulls", "replay", "--feed", feed.dotted_path)
    drain()
    assert statuses() == ["succeeded"] * 2
