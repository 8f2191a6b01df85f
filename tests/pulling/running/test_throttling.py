import pytest

from pulling import Throttled
from pulling.models import ProviderState, Pull
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.feeds import Anywhere, Other, Recording
from tests.site.marks import marks

pytestmark = pytest.mark.django_db
DATE, EPOCH = {"Date": "Fri, 01 Jan 2027 00:00:00 GMT"}, 1_798_761_600


@pytest.mark.parametrize(
    ("answer", "pause"),
    [
        ((429, "", {"Retry-After": "120"}), 120),
        ((429, "", {"Date": "Fri, 01 Jan 2027 00:00:00 GMT", "Retry-After": "Fri, 01 Jan 2027 00:01:30 GMT"}), 90),
        ((503, "", {"Retry-After": "40"}), 40),
        ((429, "", {"Retry-After": "-5"}), 2),
        ((429, "", {"Retry-After": "soon"}), 2),
        ((429, "", {"Retry-After": "0"}), 2),
        ((429, "", {"Retry-After": "315360000"}), 6 * 3600),
        ("slow down 45", 45),
        ((403, "", {"Retry-After": "40"}), 40),
        ((403, "", DATE | {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(EPOCH + 1800)}), 1800),
        ((403, "", {"X-RateLimit-Remaining": "0"}), 2),
        ((429, "", DATE | {"x-rate-limit-reset": str(EPOCH + 18_000)}), 18_000),
        ((429, "", DATE | {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str((EPOCH + 50) * 1000)}), 50),
        ((429, "", {"RateLimit-Remaining": "0", "RateLimit-Reset": "33"}), 33),
        ((429, "", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "1", "X-RateLimit-Reset-After": "7.5"}), 7.5),
        ((429, "", DATE | {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "2027-01-01T00:05Z"}), 300),
        ((429, "", {"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}), 360),
        ((429, "", {"RateLimit": '"minute";r=4;t=20, "day";r=0;t=90'}), 90),
        ((429, "", DATE | {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(EPOCH + 10**7)}), 2),
        ((429, "", DATE | {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": str(EPOCH - 60)}), 2),
        ((429, "." * 200_000, {"Retry-After": "70"}), 70),
    ],
)
def test_a_throttle_pauses_that_provider_and_no_other(monkeypatch, answer, pause):
    monkeypatch.setattr(Recording, "max_bytes", 100_000)
    Recording.pull_many(["/a", "/b"])
    Other.pull("/c")
    with respond(ANY | {"/a": in_turn(answer, "ok")}) as sent:
        advance(pause - 1)
        assert (paths(sent), Recording.statistics().last_success_at) == ("ac", None)
        advance(2)
    assert paths(sent) == "acab"
    assert (len(marks("handled")), {pull.tries for pull in Pull.objects.all()}) == (3, {1})


def test_a_provider_that_always_throttles_is_asked_ever_more_slowly_and_the_pull_ends():
    Recording.pull("/a")
    with respond({"/a": 429}) as sent:
        advance(60)
        assert len(sent) == 5
        advance(86_400)
    assert statuses() == ["failed"]


def test_with_no_provider_a_throttle_pauses_only_its_origin():
    Anywhere.pull_many(["http://one.test/a", "http://one.test/b", "http://two.test/c"])
    with respond(ANY | {"/a": (429, "", {"Retry-After": "60"})}) as sent:
        advance(1)
    assert paths(sent) == "ac"
    assert [state.name for state in ProviderState.objects.all()] == ["http://one.test"]


def test_a_throttle_raised_by_the_handler_pauses_but_does_not_resend_an_accepted_post(monkeypatch):
    def on_response(self, response):
        raise Throttled(5)

    monkeypatch.setattr(Recording, "on_response", on_response)
    Recording.pull("/a", method="POST")
    with respond(ANY) as sent:
        drain()
        assert Recording.provider.state().paused
        advance(600)
    assert len(sent) == 1


def test_a_403_with_requests_remaining_is_no_throttle():
    Recording.pull("/a")
    with respond({"/a": (403, "", {"X-RateLimit-Remaining": "10", "X-RateLimit-Reset": "60"})}):
        drain()
    assert (statuses(), Recording.provider.state().paused) == (["failed"], False)


@pytest.mark.parametrize(("status", "requests"), [(403, 2), (429, 2), (503, 1)])
def test_a_throttled_post_is_sent_again_only_if_it_was_refused(status, requests):
    Recording.pull("/a", method="POST")
    with respond({"/a": in_turn((status, "", {"Retry-After": "5"}), "ok")}) as sent:
        advance(60)
    assert len(sent) == requests


@pytest.mark.parametrize("first", ["/a", "http://elsewhere.test/c"])
def test_another_origin_can_hold_back_only_the_pull_that_it_throttled(first):
    Recording.pull_many([first, "/b"])
    elsewhere = in_turn((503, "", {"Retry-After": "600"}), "ok")
    with respond({"/a": (302, "", {"Location": "http://elsewhere.test/c"}), "/b": "ok", "/c": elsewhere}) as sent:
        advance(599)
        assert (statuses(), paths(sent).count("c"), Recording.provider.state().paused) == (["succeeded"], 1, False)
        advance(2)
    assert statuses() == ["succeeded"] * 2
