"""What follows from a handler's asking for more of its own feed."""

import threading
from itertools import count

import pytest
from asgiref.sync import sync_to_async
from django.db import connection, transaction

from pulling import Request, Retry
from pulling.models import Pull, QueuedPull, ScheduledPull
from pulling.repeats import LONG_POLL
from pulling.running import record
from pulling.running.process import ResponseProcessor
from pulling.schedules import ticks
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import answered, attempts_of, statuses
from tests.site.feeds import Light, Other, Paged, provider_and_feed
from tests.support.cluster import PATIENCE
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


follow = Paged.on_response


async def follow_async(self, response):
    await sync_to_async(follow)(self, response)


Slow = provider_and_feed("SlowlyPaged", {"__module__": __name__, "on_response": follow}, rate="1/m")


@pytest.fixture(params=["atomic", "not atomic", "async"])
def each_handler(request, monkeypatch):
    for feed in (Paged, Slow):
        monkeypatch.setattr(feed, "atomic", request.param != "not atomic")
        monkeypatch.setattr(feed, "on_response", follow_async if request.param == "async" else follow)


def pages(last):
    def answer(request):
        page = int(request.params.get("page", 1))
        return {"next": f"{request.path}?page={page + 1}" if page < last else None}

    return answer


def numbers(sent, path="/a"):
    return [int(request.params.get("page", 1)) for request in sent if request.path == path]


def tick_now():
    with transaction.atomic():
        ticks.tick(list(ScheduledPull.objects.all()))


def handle(attempt, link="/a?page=2", elapsed=0):
    """Process a page as a handler thread does, and leave its pull recorded."""
    fetch = answered(attempt, b'{"next": "%s"}' % link.encode())
    fetch.response.url, fetch.response.elapsed = attempt.request.url, elapsed
    processor = ResponseProcessor(shift := BareShift("pulls"))
    result = processor.process(fetch, 0)
    processor.transaction.close()
    assert not result.error
    record.record(shift, [result])


def queued():
    return [pull.url.rpartition("/")[2] for pull in QueuedPull.objects.order_by("pk")]


def test_a_change_on_a_later_page_is_seen_by_a_conditional_feed(monkeypatch, each_handler):
    monkeypatch.setattr(Paged, "conditional", True)
    last, answers = [1], []

    def answer(request):
        body = pages(last[0])(request)
        tag = f'"{bool(body["next"])}"'
        answers.append(304 if request.headers.get("If-None-Match") == tag else 200)
        return answers[-1], body, {"ETag": tag}

    with respond({"/a": answer}):
        for last[0] in (1, 3, 3):
            Paged.pull("/a")
            drain()
    assert answers == [200, 200, 200, 200, 200, 200, 304]


def test_a_pull_of_another_feed_leaves_the_validator(monkeypatch):
    monkeypatch.setattr(Paged, "conditional", True)
    monkeypatch.setattr(Paged, "on_response", lambda self, response: Light.pull("/b"))
    with respond({"/a": in_turn((200, "", {"ETag": '"1"'}), 304), "/b": "ok"}):
        for _ in range(2):
            Paged.pull("/a")
            drain()
    assert Paged.statistics().not_modified == 1


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_no_tick_adds_to_a_schedules_pages(each_handler, method):
    Slow.schedule("k", "/a", method=method, every=20)
    with respond({"/a": pages(3)}) as sent:
        advance(450)
    assert numbers(sent) == [1, 2, 3, 1, 2, 3, 1, 2]


@pytest.mark.parametrize("differing", [False, True])
def test_no_tick_adds_to_the_pages_of_supplied_requests(monkeypatch, differing):
    monkeypatch.setattr(Slow, "scheduled_requests", lambda self, row: [f"/a?since={differing and row.fired}"])
    Slow.schedule("k", every=20)
    with respond({"/a": pages(3)}) as sent:
        advance(450)
    assert numbers(sent) == [1, 2, 3, 1, 2, 3, 1, 2]


def test_a_page_that_waits_for_a_retry_holds_up_only_its_own_request_and_is_hastened(monkeypatch):
    monkeypatch.setattr(Paged, "retry", Retry(times=100, delay=1000))
    Paged.schedule("k", ["/a", "/b"], every=10)
    with respond({"/a": pages(2), "/a?page=2": 500, "/b": {}}) as sent:
        advance(35)
    assert (numbers(sent), len(numbers(sent, "/b"))) == ([1, 2, 2, 2, 2], 4)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_tick_during_the_first_page_begins_no_second_chain(method):
    Paged.schedule("k", "/a", method=method, every=1000)
    for _ in range(2):  # Only in the second round is the schedule known to have pages.
        tick_now()
        (first,) = attempts_of(Paged)
        tick_now()
        handle(first)
        assert queued() == ["a?page=2"]
        handle(*attempts_of(Paged), link="")


@pytest.mark.parametrize("stop", ["cancel", "disable", "replace"])
def test_stopping_a_schedule_reaches_its_pages(each_handler, stop):
    Slow.schedule("k", "/a", every=20)
    with respond({"/a": pages(300), "/b": {}}) as sent:
        advance(130)
        Slow.schedule("k", "/b", every=1000) if stop == "replace" else getattr(ScheduledPull.objects, stop)()
        advance(300)
    assert (numbers(sent), queued(), statuses().count("cancelled")) == ([1, 2, 3], [], 1)


@pytest.mark.parametrize("stop", ["cancel", "disable"])
def test_stopping_a_schedule_reaches_a_page_in_flight(each_handler, stop, django_capture_on_commit_callbacks):
    Paged.schedule("k", "/a", every=1000)
    tick_now()
    handle(*attempts_of(Paged))
    (second,) = attempts_of(Paged)
    with django_capture_on_commit_callbacks(execute=True):
        getattr(ScheduledPull.objects, stop)()
    handle(second, "/a?page=3")
    assert (queued(), sorted(statuses())) == ([], ["cancelled", "succeeded", "succeeded"])


def test_a_page_queued_before_a_cancel_commits_is_cancelled_but_not_a_later_ticks(django_capture_on_commit_callbacks):
    Paged.schedule("k", "/a", every=1000)
    tick_now()
    (first,) = attempts_of(Paged)
    with django_capture_on_commit_callbacks(execute=True):
        ScheduledPull.objects.disable()
        handle(first)
        ScheduledPull.objects.enable()
        tick_now()
    assert queued() == ["a"]


@pytest.mark.django_db(transaction=True)
@pytest.mark.skipif(connection.vendor == "sqlite", reason="It has one writer at a time.")
@pytest.mark.parametrize("stop", ["cancel", "disable"])
def test_a_cancel_reaches_the_page_of_a_handler_that_is_committing(monkeypatch, stop):
    Paged.schedule("k", "/a", every=1000)
    tick_now()
    handle(*attempts_of(Paged))
    (second,) = attempts_of(Paged)
    end, committed = record.end, threading.Event()

    def stop_the_schedule():
        with transaction.atomic():
            transaction.on_commit(committed.set)
            getattr(ScheduledPull.objects, stop)()
        connection.close()

    def end_after_the_cancel(*args, **kwargs):
        stopper.start()
        assert committed.wait(PATIENCE)
        end(*args, **kwargs)

    stopper = threading.Thread(target=stop_the_schedule)
    monkeypatch.setattr(record, "end", end_after_the_cancel)
    handle(second, "/a?page=3")
    stopper.join()
    assert (queued(), Pull.objects.get(status="cancelled").url[-6:]) == ([], "page=3")


def test_a_handler_that_cancels_its_schedule_adds_no_page_but_may_pull_later_or_elsewhere(monkeypatch):
    def on_response(self, response):
        if ScheduledPull.objects.cancel():
            follow(self, response)
            self.pull("/b", delay=1)
            Other.pull("/c")

    monkeypatch.setattr(Paged, "on_response", on_response)
    Paged.schedule("k", "/a", every=10)
    with respond({"/a": pages(3), "/b": {}, "/c": {}}) as sent:
        advance(30)
    assert [request.path for request in sent] == ["/a", "/c", "/b"]


@pytest.mark.parametrize("pace", [{}, {"every": 20, "times": 2}])
def test_pages_go_on_after_the_last_tick(each_handler, pace):
    Slow.schedule("k", "/a", **pace)
    with respond({"/a": pages(4)}) as sent:
        advance(600)
    assert (numbers(sent), ScheduledPull.objects.count()) == ([1, 2, 3, 4], 0)


def test_cancelling_a_schedule_leaves_the_pages_that_a_twin_asked_for():
    Slow.schedule("k", "/a", every=1000)
    Slow.pull("/a")
    with respond({"/a": pages(4)}) as sent:
        advance(70)
        ScheduledPull.objects.cancel()
        advance(600)
    assert numbers(sent) == [1, 2, 3, 4]


def test_many_schedules_are_cancelled_at_once():
    ScheduledPull.objects.bulk_create(ScheduledPull(feed="x", key=str(n), anchor=now()) for n in range(501))
    assert ScheduledPull.objects.cancel() == 501


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_last_page_that_leads_to_itself_is_slowed_and_reported_once(each_handler, method, caplog):
    Paged.pull("/a", method=method)
    with respond({"/a": pages(300), "/a?page=5": {"next": "/a?page=5"}}) as sent:
        drain()
        assert numbers(sent) == [1, 2, 3, 4, 5]
        advance(300)
    assert numbers(sent).count(5) == 10
    assert caplog.text.count("again and again") == 1


@pytest.mark.parametrize("length", [2, 3, 7])
def test_a_longer_loop_is_slowed(length):
    Paged.pull("/a")
    with respond({"/a": pages(300), f"/a?page={length}": {"next": "/a"}}) as sent:
        advance(300)
    assert 9 < numbers(sent).count(length) < 15


def test_a_count_in_the_properties_hides_no_loop_and_nor_does_on_error(monkeypatch):
    def again(self, request, error):
        self.pull(Request("/a", properties={"n": request.properties.get("n", 0) + 1}))

    monkeypatch.setattr(Paged, "on_error", again)
    Paged.pull("/a")
    with respond({"/a": 404}) as sent:
        advance(10)
    assert len(sent) == 5


def test_a_repeat_whose_answers_differ_is_not_slowed():
    Paged.pull("/a")
    with respond({"/a": ({"next": n < 20 and "/a", "n": n} for n in count(1))}) as sent:
        drain()
    assert len(sent) == 20


def test_long_polling_is_not_slowed():
    Paged.pull("/a")
    for _ in range(5):
        handle(*attempts_of(Paged), link="/a", elapsed=LONG_POLL)
    assert QueuedPull.objects.ready().count() == 1


def test_a_tick_ends_its_chains_loop_and_a_cancel_reaches_it():
    Paged.schedule("k", "/a", every=10)
    with respond({"/a": {"next": "/a?page=2"}}) as sent:
        advance(95)
    assert (numbers(sent).count(1), queued()) == (10, ["a?page=2"])
    ScheduledPull.objects.cancel()
    assert queued() == []
