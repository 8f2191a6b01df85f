from datetime import timedelta

import pytest

from pulling.models import Tally
from pulling.testing import respond
from scheduled_actions.testing import advance
from tests.pulling.helpers import ANY, statuses
from tests.site.feeds import TenPerSecond

pytestmark = pytest.mark.django_db


def test_successes_are_pruned_after_a_day_and_failures_after_thirty_and_statistics_stay():
    TenPerSecond.pull_many(["/a", "/b", "/c"])
    with respond(ANY | {"/c": 404}):
        advance(timedelta(hours=25))
    assert statuses() == ["failed"]
    advance(timedelta(days=30))
    assert (statuses(), Tally.objects.count()) == ([], 1)
    assert (TenPerSecond.statistics().succeeded, TenPerSecond.statistics().failed) == (2, 1)


def test_how_long_successes_are_kept_is_a_setting(settings):
    settings.PACELINE = {"PULL_HISTORY": 60}
    TenPerSecond.pull_many(["/a", "/c"])
    with respond(ANY | {"/c": 404}):
        advance(30)
    assert statuses() == ["succeeded", "failed"]
    advance(60)
    assert statuses() == ["failed"]
