from datetime import timedelta

import pytest

from pulling import traffic
from pulling.models import Pull, Tally, Traffic
from pulling.models.traffic import ANY_QUEUE, HOUR, MINUTE
from pulling.testing import respond
from pulling.traffic import Amounts
from scheduled_actions.engine import pruning
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import ANY
from tests.site.feeds import Light, Recording

pytestmark = pytest.mark.django_db
PROVIDER = Light.provider.dotted_path


def sent(*queues):
    """Return the outcomes and the cost."""
    return traffic.total(each.amounts for each in traffic.read(queues, 0))[:5]


def test_every_request_counts_once_whatever_the_history_keeps(settings):
    settings.PACELINE = {"PULL_HISTORY": 1, "HISTORY": 1}
    Light.pull_many(["/a", "/a", "/b"])
    Light.pull("/never", delay=60).cancel()
    Recording.pull("/d", cost=5)
    Recording.pull("/broken")
    with respond(ANY | {"/broken": 500}):
        advance(1)
    expected = (3, 1, 2, 0, 10)

    for wait, widths in [(30, {MINUTE}), (timedelta(hours=2), {HOUR}), (timedelta(days=6), {HOUR})]:
        advance(wait)
        assert (sent(PROVIDER), sent(ANY_QUEUE)) == (expected, expected)
        assert set(Traffic.objects.values_list("width", flat=True)) == widths
    assert not Pull.objects.exists()

    advance(timedelta(days=2))
    assert not Traffic.objects.exists()


def test_an_account_counts_apart_and_with_the_others_before_and_after_pruning():
    for account, cost in [("ann", 1), ("bob", 2), (None, 4)]:
        Light.pull("/a", account=account, cost=cost)
    with respond(ANY):
        drain()

    for _ in range(2):
        assert [sent(PROVIDER + suffix)[-1] for suffix in ("#ann", "#bob", "#", "")] == [1, 2, 3, 4]
        assert sent(ANY_QUEUE) == (3, 0, 0, 0, 7)
        pruning.prune()


def test_tallies_of_one_minute_end_in_one_row_with_their_mean_and_slowest():
    moment = now().timestamp()
    for seconds in (0.5, 2.0, None):
        Tally.objects.create(feed="a.Feed", requests=traffic.as_text([("origin", "throttled", 1, seconds)], moment))
        pruning.prune()

    assert [each.amounts for each in traffic.read(["origin"], 0)] == [Amounts(0, 0, 0, 3, 3, 2, 2.5, 2.0)]
