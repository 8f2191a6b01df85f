"""The worker of a cluster, with its real threads and sockets, on the test's own thread and with no cluster."""

import threading

import pytest

from pulling import Credentials, Request
from pulling.models import Pull, QueuedPull, StoredResponse
from pulling.running.runtime import Runtime
from pulling.running.worker import PullWorker
from pulling.testing import respond
from scheduled_actions.testing import drain
from tests.site.feeds import provider_and_feed
from tests.support.cluster import PATIENCE
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db(transaction=True)


class ShiftUntil(BareShift):
    idle = False

    def __init__(self, fact):
        super().__init__("pulls")
        self._fact, self._woken = fact, threading.Semaphore(0)

    @property
    def active(self):
        return not self._fact()

    def wake(self):
        self._woken.release()

    def wait(self, seconds, *, spare=True):
        self._woken.acquire(timeout=min(max(seconds, 0), 0.05))


def serve_until(fact):
    PullWorker(Runtime()).serve(ShiftUntil(fact))


@pytest.fixture
def make_feed(server):
    server.answers["/ok"] = "ok"

    def make(name, on_response=lambda self, response: None, **options):
        feed_options = {"on_response": on_response, "atomic": False}
        return provider_and_feed(name, feed_options, base_url=server.origin, **options)

    return make


def many(count, **options):
    return [Request(f"/ok?{number}", **options) for number in range(count)]


def test_each_pull_of_each_provider_is_sent_and_recorded_once(make_feed, server):
    feeds = [make_feed("Free"), make_feed("Paced", rate="200/s"), make_feed("Narrow", max_in_flight=2)]
    for feed in feeds:
        feed.pull_many(many(40))
    serve_until(lambda: not QueuedPull.objects.exists())
    assert ([feed.statistics().succeeded for feed in feeds], len(server.received)) == ([40] * 3, 120)


def test_slow_logins_hold_up_no_other_provider(make_feed):
    released, calls = threading.Event(), []

    def credentials(self):
        calls.append(self)
        released.wait(PATIENCE)
        return Credentials()

    for number in range(12):
        make_feed(f"SlowLogin{number}", credentials=credentials).pull("/ok")
    other = make_feed("QuickLogin", credentials=lambda self: Credentials())
    other.pull("/ok")

    def all_done():
        if other.statistics().succeeded and len(calls) == 12:
            released.set()
        return not QueuedPull.objects.exists()

    serve_until(all_done)
    assert (Pull.objects.earliest("pk").feed, Pull.objects.filter(status="succeeded").count()) == (
        other.dotted_path,
        13,
    )


def test_an_urgent_pull_gets_past_slow_ones_that_fill_its_providers_window(make_feed, server):
    released = threading.Event()
    server.answers["/slow"] = lambda request: released.wait(PATIENCE) and "ok"
    feed = make_feed("Crowded")
    feed.pull_many([f"/slow?{number}" for number in range(200)])
    asked = []

    def urgent_is_done():
        if len(server.received) >= 64 and not asked:
            asked.append(feed.pull("/ok", priority=-100))
        if done := Pull.objects.exists():
            released.set()
        return done

    serve_until(urgent_is_done)
    assert Pull.objects.earliest("pk").job_id == asked[0].id


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_worker_that_leaves_stores_the_answers_that_it_has_not_handled(make_feed, server, settings, method):
    settings.PACELINE = {"HANDLER_THREADS": 1}
    released, handled = threading.Event(), []

    def on_response(self, response):
        released.wait(PATIENCE)
        handled.append((response.request.url, response.text))

    make_feed("Leaving", on_response).pull_many(many(6, method=method))
    shift = ShiftUntil(lambda: len(server.received) == 6)
    shift.tidy_connections = lambda: QueuedPull.objects.ready().filter(lane="responses").count() == 5 and released.set()
    PullWorker(Runtime()).serve(shift)
    assert (len(handled), StoredResponse.objects.values("job_id").distinct().count() >= 5) == (1, True)

    with respond({}):
        drain()
    assert sorted(handled) == [(server.url(f"/ok?{number}"), "ok") for number in range(6)]
    assert (len(server.received), Pull.objects.filter(status="succeeded").count()) == (6, 6)
