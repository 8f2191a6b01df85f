import pytest

from pulling import freshness, signals
from pulling.models import FeedState, QueuedPull
from pulling.testing import respond
from scheduled_actions.testing import advance
from tests.site.feeds import Watched
from tests.support.signals import hearing

pytestmark = pytest.mark.django_db


def test_an_outage_leaves_no_pile_and_is_signalled_once_each_way():
    heard, up = [], [True]

    def note(signal, sender, **_):
        heard.append((signal, sender))

    signals.feed_stale.connect(note)
    signals.feed_recovered.connect(note)
    Watched.schedule("live", "/a", every=10)
    with respond({"/a": lambda request: "ok" if up else 503}):
        advance(100)
        up.clear()
        advance(600)
        assert QueuedPull.objects.count() <= 1
        assert heard == [(signals.feed_stale, Watched)]
        up.append(True)
        advance(100)
    assert heard[1:] == [(signals.feed_recovered, Watched)]


@pytest.mark.usefixtures("still_clock")
def test_a_success_that_did_not_see_the_feed_being_marked_stale_still_ends_that(monkeypatch):
    with hearing(signals.feed_stale, signals.feed_recovered) as heard, respond({"/a": "ok"}):
        Watched.pull("/a")
        advance(60.5)
        assert FeedState.objects.get().stale_since
        monkeypatch.setattr(freshness, "refresh", lambda paths: None)
        Watched.pull("/a")
        advance(2)
        assert (FeedState.objects.get().stale_since, len(heard)) == (None, 2)
