import pytest

from pulling import Throttled
from pulling.models import ProviderState
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.feeds import Anywhere, Other, Recording
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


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
    ],
)
def test_a_throttle_pauses_that_provider_and_no_other(answer, pause):
    Recording.pull_many(["/a", "/b"])
    Other.pull("/c")
    with respond(ANY | {"/a": in_turn(answer, "ok")}) as sent:
        advance(pause - 1)
        assert (paths(sent), Recording.statistics().last_success_at) == ("ac", None)
        advance(2)
    assert paths(sent) == "acab"
    assert len(marks("handled")) == 3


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
