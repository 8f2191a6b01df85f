from datetime import timedelta

import pytest

from pulling import Priority
from pulling.models import Pull
from pulling.testing import respond
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.feeds import Recording

pytestmark = pytest.mark.django_db


def test_twins_share_one_request_at_the_higher_priority():
    other, first, second = (
        Recording.pull("/b"),
        Recording.pull("/a"),
        Recording.pull("http://provider.test/a", priority=Priority.HIGH),
    )
    assert [other.duplicate, first.duplicate, second.duplicate] == [False, False, True]
    with respond(ANY) as sent:
        drain()
    assert paths(sent) == "ab"
    assert [other.duplicate, first.duplicate, second.duplicate] == [False, False, True]
    assert (Recording.statistics().succeeded, Recording.statistics().duplicates) == (2, 1)


@pytest.mark.parametrize(
    ("one", "other", "requests"),
    [
        ({"properties": {"a": 1, "b": 2}}, {"properties": {"b": 2, "a": 1}}, 1),
        ({"headers": {"Accept": "x"}}, {"headers": {"accept": "x"}}, 1),
        ({"properties": {"a": 1}}, {"properties": {"a": 2}}, 2),
        ({"headers": {"Accept": "x"}}, {}, 2),
        ({"method": "POST"}, {"method": "POST"}, 2),
        ({"method": "POST", "dedupe_key": 7}, {"method": "POST", "json": 1, "dedupe_key": "7"}, 1),
        ({}, {"delay": 3600}, 2),
    ],
)
def test_what_makes_twins(one, other, requests):
    Recording.pull("/a", **one)
    Recording.pull("/a", **other)
    with respond(ANY) as sent:
        advance(3601)
    assert len(sent) == requests


def test_a_pull_expires_while_it_waits_and_its_twin_is_pulled_afterwards():
    Recording.provider.disable()
    Recording.pull("/a", expires=30)
    Recording.pull("/b", expires=now() + timedelta(hours=1))
    advance(31)
    assert statuses() == ["expired"]

    Recording.provider.enable()
    Recording.pull("/a")
    with respond(ANY) as sent:
        drain()
    assert (paths(sent), Recording.statistics().expired) == ("ba", 1)


def test_pruning_history_makes_no_receipt_a_duplicate():
    first, _ = Recording.pull_many(["/a", "/a"])
    with respond(ANY):
        drain()
    Pull.objects.all().delete()
    assert not first.duplicate


def test_a_twin_that_was_cancelled_rode_on_nothing():
    receipts = Recording.pull_many(["/a"] * 4)
    receipts[2].cancel()
    with respond({"/a": 404}):
        drain()
    assert [receipt.duplicate for receipt in receipts] == [False, True, False, True]
