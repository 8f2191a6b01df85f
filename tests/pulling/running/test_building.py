import pytest

from pulling.models import QueuedPull
from pulling.testing import in_turn, respond
from scheduled_actions.engine.errors import StopReason
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, statuses
from tests.site.feeds import Conditional, Other, Recording
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def test_a_pull_follows_its_feed_to_a_new_provider_and_to_a_new_name(monkeypatch):
    Recording.pull("/a")
    monkeypatch.setattr(Recording, "provider", Other.provider)
    Other.provider.disable()
    drain()
    assert QueuedPull.objects.get().queue == Other.provider.dotted_path

    Job.objects.update(code="formerly.Recording")
    Other.provider.enable()
    drain()
    type("Renamed", (Recording,), {"aliases": ["formerly.Recording"]})
    with respond(ANY):
        drain()
    assert statuses() == ["succeeded"]


def test_a_stored_request_that_has_gone_bad_fails_alone():
    Recording.pull_many(["/a", "/b"])
    Job.objects.filter(pk=Job.objects.earliest("pk").pk).update(payload="{")
    with respond(ANY):
        drain()
    assert statuses() == ["failed", "succeeded"]


@pytest.mark.parametrize("crashed", [0, 1])
def test_a_post_that_may_have_been_sent_fails_without_its_fresh_twin(crashed):
    receipts = [Recording.pull("/a", method="POST", dedupe_key="order") for _ in range(2)]
    Job.objects.filter(pk=receipts[crashed].id).update(stop_reason=StopReason.CRASHED, crashes=1)
    with respond(ANY) as sent:
        drain(raise_errors=False)
    assert (len(sent), sorted(statuses())) == (1, ["failed", "succeeded"])


def test_conditional_requests_send_what_the_last_handled_response_gave():
    date = "Fri, 01 Jan 2027 00:00:00 GMT"
    answers = [
        (200, "1", {"ETag": '"a"', "Last-Modified": date}),
        (200, "2", {"ETag": '"b"', "Last-Modified": date}),
        304,
    ]
    with respond({"/a": in_turn(*answers, (200, "oops", {"ETag": '"c"'}), 304)}) as sent:
        for _ in range(4):
            Conditional.pull("/a")
            advance(1)
    assert [request.headers.get("if-none-match") for request in sent] == [None, '"a"', '"b"', '"b"', '"b"']
    assert sent[2].headers["if-modified-since"] == date
    assert (len(marks("handled")), Conditional.statistics().not_modified, set(statuses())) == (2, 2, {"succeeded"})
