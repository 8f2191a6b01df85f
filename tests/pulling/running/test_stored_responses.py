import random

import pytest
from django.db import OperationalError

from pulling import Request
from pulling.models import ProviderState, Pull, QueuedPull, StoredResponse
from pulling.running import stored_responses
from pulling.testing import respond
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import answered, attempts_of, claim_from, statuses
from tests.site.feeds import Metered, Recording
from tests.site.models import Write

pytestmark = pytest.mark.django_db


def store_and_die(feed, content=b"paid for"):
    fetches = [answered(attempt, content) for attempt in attempts_of(feed)]
    stored_responses.store_and_keep_claims(stored_responses.answered(fetches))
    rescue(Job.objects.running())


def test_a_stored_answer_is_handled_once_with_its_twins_and_nothing_is_sent_or_counted():
    Metered.pull_many([Request("/a", method="POST", dedupe_key="order", expires=5)] * 3)
    store_and_die(Metered)
    Metered.provider.disable()
    assert QueuedPull.objects.count() == 3
    advance(10)
    assert (Write.objects.get().value, Pull.objects.get().duplicates, statuses()) == ("paid for", 2, ["succeeded"])
    assert not StoredResponse.objects.exists()


def test_what_a_stored_answer_says_is_left_holds_nothing_back():
    Recording.pull("/a", method="POST")
    (attempt,) = attempts_of(Recording)
    fetch = answered(attempt, headers={"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3600"})
    stored_responses.store_and_hand_back(stored_responses.answered([fetch]))
    drain()
    Recording.pull("/b")
    with respond({"/b": "now"}):
        drain()
    assert statuses() == ["succeeded", "succeeded"]


@pytest.mark.parametrize(("orders", "status"), [({}, "succeeded"), ({"raise": "a bug"}, "failed")])
def test_a_stored_answer_ends_no_outage(orders, status):
    Recording.pull("/a", method="POST", properties=orders)
    store_and_die(Recording)
    began = now()
    ProviderState.objects.update(failing_since=began, last_failure_at=began, probe_at=began, failures=10)
    drain(raise_errors=False)
    assert statuses() == [status]
    assert ProviderState.objects.values_list("failing_since", "probe_at").get() == (began, began)


def test_a_large_body_is_stored_encrypted_and_comes_back_whole(monkeypatch):
    body, seen = b"s3cret" + random.Random(1).randbytes(2_500_000), []
    monkeypatch.setattr(Recording, "on_response", lambda self, response: seen.append(response.content))
    Recording.pull("/a", method="POST")
    store_and_die(Recording, body)
    assert all(part.startswith("gAAAA") for part in StoredResponse.objects.values_list("data", flat=True))
    drain()
    assert seen == [body]


def test_a_later_twin_waits_until_the_stored_answer_is_handled():
    Recording.pull("/a")
    store_and_die(Recording)
    Recording.pull("/a")
    assert not claim_from(Recording)[0].jobs
    with respond({"/a": "newer"}):
        drain()
    assert list(Write.objects.order_by("pk").values_list("value", flat=True)) == ["paid for", "newer"]


@pytest.mark.parametrize(
    ("method", "fallback", "written"), [("POST", True, ["paid for"]), ("GET", False, ["again"]), ("POST", False, [])]
)
def test_after_a_new_secret_key_a_post_is_never_sent_again(settings, method, fallback, written):
    Recording.pull("/a", method=method)
    store_and_die(Recording)
    settings.SECRET_KEY_FALLBACKS, settings.SECRET_KEY = [settings.SECRET_KEY] * fallback, "another"
    with respond({"/a": "again"}):
        drain(raise_errors=False)
    assert list(Write.objects.values_list("value", flat=True)) == written
    assert ("SECRET_KEY" in Pull.objects.get().error) == (not written)


def test_an_answer_outlasts_a_database_that_keeps_failing_its_handler(monkeypatch):
    faults = [OperationalError("server closed the connection")] * 15

    def on_response(self, response):
        if faults:
            raise faults.pop()

    monkeypatch.setattr(Recording, "on_response", on_response)
    Recording.pull("/a", method="POST")
    with respond({"/a": "ok"}) as sent:
        advance(60)
    assert (len(sent), statuses()) == (1, ["succeeded"])
