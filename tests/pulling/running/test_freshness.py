import pytest

from pulling import signals
from pulling.models import QueuedPull
from pulling.testing import respond
from scheduled_actions.testing import advance
from tests.site.feeds import Watched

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
