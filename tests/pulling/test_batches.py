"""`on_responses`, under `drain`."""

import pytest
from asgiref.sync import async_to_sync
from django.db import connection
from django.test.utils import CaptureQueriesContext

from pulling import BadResponse, Feed, Request
from pulling.checks import _ignored_options
from pulling.models import Pull, QueuedPull
from pulling.running.batches import BatchProcessor, unguarded
from pulling.testing import respond
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import answered, attempts_of
from tests.pulling.running.test_stored_responses import store_and_die
from tests.site.feeds import Base, FourAtATime, Light, Recording
from tests.site.models import Write
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db
ECHO = {f"/{n}": str(n) for n in range(40)}


@pytest.fixture
def feed():
    class Many(Feed):
        provider, retry, calls, errors = Base, None, [], []

        def on_responses(self, responses):
            self.calls.append(texts := [response.text for response in responses])
            Write.objects.bulk_create(Write(name=text) for text in texts)
            for response in responses:
                assert response.received_at
                if "next" in response.request.properties:
                    Light.pull(f"/{response.text}", delay=60)
            if "bad" in texts:
                raise RuntimeError("at fault")

        def on_error(self, request, error):
            self.errors.append(request.url.rpartition("/")[2])

    return Many


def written():
    return sorted(Write.objects.values_list("name", flat=True))


def test_batches_are_in_order_and_no_larger_than_batch_size(feed):
    feed.batch_size = 25
    async_to_sync(feed.apull_many)(ECHO)
    with respond(ECHO):
        drain()
    assert feed.calls == [[*ECHO.values()][:25], [*ECHO.values()][25:]]
    assert feed.statistics().succeeded == Write.objects.count() == 40


def test_max_in_flight_bounds_a_batch(feed):
    feed.provider = FourAtATime.provider
    feed.pull_many(list(ECHO)[:10])
    with respond(ECHO):
        drain()
    assert list(map(len, feed.calls)) == [4, 4, 2]


def test_the_response_at_fault_fails_alone_and_each_is_checked_once(feed):
    checked = []

    def check(self, response):
        checked.append(response.text)
        if response.text == "7":
            raise BadResponse("no good")

    feed.check = check
    feed.pull_many(ECHO)
    with respond(ECHO | {"/3": "bad", "/5": 404, "/30": "bad"}):
        drain(raise_errors=False)
    assert written() == sorted(set(ECHO.values()) - {"3", "5", "7", "30"})
    assert (sorted(feed.errors), len(checked)) == (["3", "30", "5", "7"], 39)
    assert sorted(pull.url[-2:] for pull in Pull.objects.all() if pull.is_kept) == ["/3", "30"]


def test_a_batch_has_one_account_which_its_follow_ups_inherit(feed):
    for n in range(12):
        async_to_sync(feed.apull)(f"/{n}", account=n % 3 or None, properties={"next": True})
    with respond(ECHO):
        drain()
    assert max(map(len, feed.calls)) > 1
    asked = {int(pull.url.rpartition("/")[2]): pull.account for pull in QueuedPull.objects.all()}
    assert asked == {n: str(n % 3) if n % 3 else None for n in range(12)}


def handle(feed, attempts):
    processor = BatchProcessor(BareShift("pulls"))
    list(processor.process_batch([(answered(each, each.request.url.encode()), 0) for each in attempts], unguarded))
    processor.transaction.close()


def test_our_statements_do_not_grow_with_the_batch(feed):
    feed.on_responses = lambda self, responses: Write.objects.create(name="one")
    feed.keep_responses, counts = "1d", []
    for size in (2, 20):
        feed.pull_many(list(ECHO)[:size])
        attempts = attempts_of(feed)
        with CaptureQueriesContext(connection) as queries:
            handle(feed, attempts)
        counts.append(len(queries))
    assert (counts[0], Pull.objects.count()) == (counts[1], 22)


def test_a_lost_claim_undoes_only_its_own_writes(feed):
    feed.on_responses = lambda self, responses: [Write.objects.create(name=each.text[-1]) for each in responses]
    lost = feed.pull_many(["/1", "/2", "/3"])[1]
    attempts = attempts_of(feed)
    Job.objects.filter(pk=lost.id).update(claim=1)
    handle(feed, attempts)
    assert written() == ["1", "3"]


def test_a_stored_answer_goes_to_on_responses(feed):
    feed.pull(Request("/a", method="POST"))
    store_and_die(feed)
    drain()
    assert feed.calls == [["paid for"]]


def test_loops_that_share_a_batch_are_slowed(feed):
    feed.on_responses = lambda self, responses: self.pull_many([f"/{each.text}" for each in responses])
    feed.pull_many(["/1", "/2"])
    with respond(ECHO) as sent:
        advance(10)
    assert 4 < len(sent) < 20


def test_the_nearest_handler_counts_and_an_ignored_option_is_named():
    class Helper(Feed):
        stream, batch_size = "orders", "its own"

        def on_response(self, response): ...
        def on_responses(self, responses): ...

    class Child(Recording):
        def on_responses(self, responses): ...

    assert (Helper._takes_batches, Child._takes_batches) == (False, True)
    assert [message.msg.split()[0] for message in _ignored_options(Helper)] == ["Helper.on_responses", "Helper.stream"]
    for name, value in (("batch_size", 0), ("keep_responses", True), ("keep_responses", "soon")):
        with pytest.raises(ValueError, match=name):
            type("Wrong", (Child,), {name: value})
