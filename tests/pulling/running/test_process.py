import pytest
from django.db import OperationalError

from pulling import Retry
from pulling.models import Pull
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.feeds import Recording
from tests.site.marks import marks
from tests.site.models import Write

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize(
    ("answer", "requests", "words"),
    [
        (404, 1, "HTTP 404"),
        (500, 3, "HTTP 500"),
        (ConnectionRefusedError(), 3, "ConnectionFailed"),
        ("oops", 3, "says oops"),
    ],
)
def test_what_may_pass_is_retried_and_on_error_is_called_once(answer, requests, words):
    Recording.pull("/a")
    with respond({"/a": answer}) as sent:
        advance(10)
    assert (len(sent), len(marks("gave up")), statuses()) == (requests, 1, ["failed"])
    assert words in Pull.objects.get().error
    statistics = Recording.statistics()
    assert (statistics.failed, statistics.retries, statistics.last_success_at) == (1, requests - 1, None)


def test_a_handler_that_raises_is_rolled_back_and_its_pull_fails_with_the_traceback():
    Recording.pull("/a", properties={"raise": "bad handler"})
    with respond(ANY) as sent, pytest.raises(RuntimeError, match="bad handler"):
        drain()
    assert (len(sent), len(marks("gave up")), Write.objects.count()) == (1, 1, 0)
    assert "Traceback" in Pull.objects.get().error


def test_a_handler_that_meets_a_deadlock_runs_again_on_the_same_response(monkeypatch):
    faults = [OperationalError("deadlock detected")]

    def on_response(self, response):
        Write.objects.create(name="once")
        if faults:
            raise faults.pop()

    monkeypatch.setattr(Recording, "on_response", on_response)
    Recording.pull("/a")
    with respond(ANY) as sent:
        drain()
    assert (len(sent), Write.objects.count(), statuses()) == (1, 1, ["succeeded"])


def test_an_on_error_that_raises_does_not_keep_the_pull_from_failing(monkeypatch):
    monkeypatch.setattr(Recording, "on_error", lambda *_: 1 / 0)
    Recording.pull("/a")
    with respond({"/a": 404}):
        drain(raise_errors=False)
    assert statuses() == ["failed"]


def test_a_retry_rule_can_ask_for_what_is_not_retried_by_default(monkeypatch):
    monkeypatch.setattr(Recording, "retry", Retry(delay=0, when=lambda error: error.status == 404))
    Recording.pull("/a")
    with respond({"/a": in_turn(404, "ok")}):
        drain()
    assert statuses() == ["succeeded"]


@pytest.mark.parametrize(
    ("first", "idempotent", "requests"),
    [
        (500, False, 1),
        (TimeoutError(), False, 1),
        ("oops", False, 1),
        (ConnectionRefusedError(), False, 2),
        (429, False, 2),
        (500, True, 2),
    ],
)
def test_a_post_is_sent_again_only_if_it_was_not_acted_on(monkeypatch, first, idempotent, requests):
    monkeypatch.setattr(Recording, "idempotent", idempotent)
    Recording.pull("/a", method="POST")
    with respond({"/a": in_turn(first, "ok")}) as sent:
        advance(60)
    assert len(sent) == requests


def test_a_post_that_was_redirected_to_a_refusal_is_not_sent_again():
    Recording.pull("/a", method="POST")
    with respond({"/a": (303, "", {"Location": "/b"}), "/b": 429}) as sent:
        advance(600)
    assert (paths(sent), statuses()) == ("ab", ["failed"])
