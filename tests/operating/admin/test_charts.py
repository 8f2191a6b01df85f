from datetime import timedelta

import pytest
from django.utils.html import strip_tags

from pulling import allowances
from pulling.models import AccountState, FeedState, ProviderState
from pulling.testing import respond
from scheduled_actions.engine import clock
from scheduled_actions.testing import advance, drain
from tests.operating.pages import url
from tests.pulling.helpers import ANY
from tests.site.feeds import Light, Metered, Recording


@pytest.fixture
def read(admin_client):
    return lambda address: " ".join(strip_tags(admin_client.get(address).text.replace("><", "> <")).split())


def test_a_provider_an_account_and_a_feed_chart_their_own_requests(read):
    Light.pull_many(["/a", "/b", "/gone"])
    Recording.pull("/d", account="ann", cost=9)
    with respond(ANY | {"/gone": 404}):
        drain(raise_errors=False)

    provider, account = read(url(Light.provider.state())), read(url(AccountState.objects.get()))
    feed = read(url(FeedState, feed=Light.dotted_path))

    assert "succeeded 3 failed 1" in provider
    assert "By outcome 1 " in account
    assert "Recording 9 (100%)" in account
    assert "succeeded 2 failed 1" in feed
    for page in (provider, feed):
        assert "Recording 9 (75%) Light 3 (25%)" in page


def test_each_span_shows_the_requests_within_it(read):
    for wait in (timedelta(days=3), timedelta(hours=3), 0):
        Light.pull("/a")
        with respond(ANY):
            advance(wait)

    for hours, count in [(1, 1), (24, 2), (168, 3), ("nonsense", 1)]:
        assert f"By outcome {count} " in read(url(Light.provider.state(), hours=hours))


def test_a_quota_says_when_it_will_run_out_or_have_room(read):
    page = url(Metered.provider.state())
    assert read(page).count("At this pace it does not run out.") == 2

    Metered.pull_many(["/a", "/b", "/c"])
    with respond(ANY):
        drain()

    assert "Used up. It has room again in" in read(page).partition("3 of 3/m")[2]
    assert "At this pace it runs out in" in read(page).rpartition("3 of 5/h")[2]


@pytest.mark.parametrize(
    ("left", "outlook"), [(0, "Used up."), (2, "it runs out in"), (900, "it lasts until it resets")]
)
def test_what_responses_say_is_left_has_an_outlook_too(read, left, outlook):
    Light.pull_many(["/a", "/b", "/c"])
    with respond(ANY):
        drain()
    said = allowances.Allowance(left, clock.time() + 3000, 1000, clock.time(), [])
    ProviderState.objects.update(allowances=allowances.to_json({"core": said}))

    assert outlook in read(url(Light.provider.state()))
