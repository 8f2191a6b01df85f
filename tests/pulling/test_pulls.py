from datetime import timedelta

import pytest
from django.db import OperationalError, transaction

from logging_json import log_context
from logging_json.testing import capture
from pulling import Feed, Priority, Provider, Request, Retry, Throttled, signals
from pulling.checks import check_code
from pulling.models import ProviderState, Pull, QueuedPull, Tally
from pulling.provider import providers
from pulling.running.gate import Gate
from pulling.testing import UnexpectedRequest, in_turn, respond
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.engine.errors import Verdict
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain, now
from tests.site.feeds import Anywhere, Conditional, Light, Metered, Other, Private, Recording, TenPerSecond, Watched
from tests.site.marks import marks
from tests.site.models import Write

pytestmark = pytest.mark.django_db
ANY = dict.fromkeys(["/a", "/b", "/c", "/d", "/e", "/f"], "ok")


def paths(sent):
    return "".join(request.url.rpartition("/")[2][0] for request in sent)


def statuses():
    return list(Pull.objects.order_by("pk").values_list("status", flat=True))


@pytest.mark.parametrize(
    ("options", "field"),
    [
        ({"url": "file:///etc/passwd"}, "url"),
        ({"url": "ftp://provider.test/"}, "url"),
        ({"url": "http://"}, "url"),
        ({"url": "http://provider.test:port/"}, "url"),
        ({"url": "/a\r\nHost: x"}, "url"),
        ({"url": "/" + "a" * 20_000}, "url"),
        ({"url": None}, "url"),
        ({"method": "GET /x"}, "method"),
        ({"headers": {"X-Key": "hunter22\r\nX: 1"}}, "headers"),
        ({"headers": {"Bad Name": "1"}}, "headers"),
        ({"headers": {"Content-Length": "1"}}, "headers"),
        ({"params": {"a": {"b": 1}}}, "params"),
        ({"json": {"a": object()}}, "json"),
        ({"json": {}, "data": "x"}, "json and data"),
        ({"data": 5}, "data"),
        ({"data": b"x" * 5_000_001}, "data"),
        ({"properties": {"at": timedelta(1)}}, "properties"),
        ({"priority": "high"}, "priority"),
        ({"expires": -1}, "expires"),
        ({"delay": "later"}, "delay"),
    ],
)
def test_a_bad_request_is_refused_at_the_call_without_repeating_a_secret(options, field):
    with pytest.raises(ValueError, match=field) as refusal:
        Recording.pull(**{"url": "/a"} | options)
    assert "hunter22" not in str(refusal.value)


def test_one_bad_request_keeps_the_whole_batch_out():
    with pytest.raises(ValueError, match="absolute"):
        Anywhere.pull_many(["http://provider.test/a", "/b"])
    assert not QueuedPull.objects.exists()


@pytest.mark.parametrize("body", [{"rate": "fast"}, {"base_url": "api.example.com"}, {"max_in_flight": 0}])
def test_a_bad_provider_is_refused_where_it_is_defined(body):
    with pytest.raises(ValueError, match=next(iter(body))):
        type("Bad", (Provider,), body)


def test_a_request_is_sent_as_it_was_given_and_its_properties_come_back():
    seen = []

    class Versioned(Provider):
        base_url = " HTTP://Provider.test/v2/ "

    class Search(Feed):
        provider = Versioned

        async def on_response(self, response):
            seen.append((response.request.properties, response.json(), await Write.objects.acount()))

    Search.pull(
        " /séarch all",
        method="post",
        params={"q": ["a b", "é"], "no": None},
        json={"n": 2**70},
        properties={"id": 2**70},
    )
    with respond({"/v2/séarch all": {"hits": 1}}) as sent:
        drain()

    assert sent[0].url == "http://provider.test/v2/s%C3%A9arch%20all?q=a+b&q=%C3%A9"
    assert (sent[0].method, sent[0].json(), sent[0].headers["content-type"]) == (
        "POST",
        {"n": 2**70},
        "application/json",
    )
    assert seen == [({"id": 2**70}, {"hits": 1}, 0)]


def test_order_is_priority_then_arrival():
    for path, priority in zip("abcd", [Priority.MEDIUM, Priority.HIGH] * 2, strict=True):
        Recording.pull(path, priority=priority)
    with respond(ANY) as sent:
        drain()
    assert paths(sent) == "bdac"


def test_a_pull_with_no_answer_raises_and_nothing_is_pulled_after_a_rollback():
    with transaction.atomic():
        Recording.pull("/a")
        transaction.set_rollback(True)
    drain()
    Recording.pull("/a")
    with pytest.raises(UnexpectedRequest):
        drain()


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


def test_a_failed_pull_can_be_retried_from_its_history():
    Recording.pull("/a", properties={"kept": True})
    with respond({"/a": in_turn(404, "ok")}):
        drain()
        assert Pull.objects.retry() == 1
        drain()
    assert statuses() == ["failed", "succeeded"]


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


@pytest.mark.parametrize("which", [0, 1])
def test_cancelling_one_twin_leaves_the_other(which):
    receipts = Recording.pull_many(["/a", "/a"])
    assert receipts[which].cancel()
    assert not receipts[which].cancel()
    with respond(ANY):
        drain()
    assert statuses() == ["cancelled", "succeeded"]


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


def test_quotas_allow_a_burst_and_then_hold():
    Metered.pull_many(list("abcdef"))
    with respond(ANY) as sent:
        for seconds, count in [(59, 3), (3, 5), (3400, 5), (300, 6)]:
            advance(seconds)
            assert len(sent) == count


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


def test_credentials_are_fetched_once_and_again_after_a_401_which_is_tried_once_more():
    Private.pull_many(["/a", Request("/b", method="POST"), "/c"])
    with respond({"/a": "ok", "/b": in_turn(401, "ok"), "/c": 401}) as sent:
        advance(60)
    assert [(paths([each]), each.headers["x-api-key"][-1]) for each in sent] == list(zip("abbcc", "11223", strict=True))
    assert statuses() == ["succeeded", "succeeded", "failed"]


def test_credentials_that_cannot_be_had_fail_the_pull_with_the_cause(monkeypatch):
    monkeypatch.setattr(Private.provider, "credentials", lambda self: {}["token"])
    Private.pull("/a")
    advance(10, raise_errors=False)
    assert "KeyError" in Pull.objects.get().error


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


def test_an_outage_leaves_no_pile_and_is_signalled_once_each_way():
    heard, up = [], [True]

    def note(signal, sender, **_):
        heard.append((signal, sender))

    signals.feed_stale.connect(note)
    signals.feed_recovered.connect(note)
    Watched.schedule("live", "/a", every=10)
    with respond({"/a": lambda request: "ok" if up else 503}):
        advance(100)
        up.clear()
        advance(600)
        assert QueuedPull.objects.count() <= 1
        assert heard == [(signals.feed_stale, Watched)]
        up.append(True)
        advance(100)
    assert heard[1:] == [(signals.feed_recovered, Watched)]


def test_a_log_url_stands_in_for_the_url_everywhere(monkeypatch):
    monkeypatch.setattr(Recording, "on_response", lambda self, response: int(response.request.url))
    Recording.pull("/bothunter22/a", log_url="/bot***/a")
    Recording.pull("http://user:hunter22@provider.test/b?api_key=hunter22")
    shown = [str(queued) for queued in QueuedPull.objects.all()]
    with respond({"/bothunter22/a": "ok", "/b": 404}), capture() as lines:
        drain(raise_errors=False)
    assert "hunter22" not in str([shown, list(lines), list(Pull.objects.values_list("url", "error"))])


def test_a_busy_feed_does_not_flood_the_log_but_a_traced_pull_is_in_it():
    busy = type("Busy", (Light,), {})
    busy.pull_many([f"/a?{number}" for number in range(40)])
    with log_context(match=7):
        busy.pull("/b")
    with respond(ANY), capture() as lines:
        drain()
    lines = [line for line in lines.events("pull.ended") if line["log.level"].lower() == "info"]
    assert len(lines) == 11
    assert lines[-1]["labels"]["match"] == "7"


def test_successes_are_pruned_after_a_day_and_failures_after_thirty_and_statistics_stay():
    TenPerSecond.pull_many(["/a", "/b", "/c"])
    with respond(ANY | {"/c": 404}):
        advance(timedelta(hours=25))
    assert statuses() == ["failed"]
    advance(timedelta(days=30))
    assert (statuses(), Tally.objects.count()) == ([], 1)
    assert (TenPerSecond.statistics().succeeded, TenPerSecond.statistics().failed) == (2, 1)


@pytest.mark.parametrize("crashed", [0, 1])
def test_a_post_that_may_have_been_sent_fails_without_its_fresh_twin(crashed):
    receipts = [Recording.pull("/a", method="POST", dedupe_key="order") for _ in range(2)]
    Job.objects.filter(pk=receipts[crashed].id).update(verdict=Verdict.CRASHED, crashes=1)
    with respond(ANY) as sent:
        drain(raise_errors=False)
    assert (len(sent), sorted(statuses())) == (1, ["failed", "succeeded"])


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


def test_expired_pulls_use_no_quota():
    Metered.pull_many([Request(path, expires=now() - timedelta(seconds=1)) for path in "abc"] + ["/d"])
    gate = Gate(Metered.provider.dotted_path)
    assert len(gate.admit(Claimant("pulls", 1, 1, 1), 10, lookahead=0.1).slots) == 1


def test_twins_on_different_origins_keep_to_their_own():
    Anywhere.pull("http://one.test/a", dedupe_key="k")
    Anywhere.pull("http://two.test/b", dedupe_key="k")
    ProviderState.objects.named("http://one.test").disable()
    with respond(ANY) as sent:
        drain()
    assert paths(sent) == "b"


def test_a_provider_that_was_renamed_while_disabled_can_be_enabled(monkeypatch):
    old = type("Old", (Provider,), {"base_url": "http://provider.test"})
    monkeypatch.setattr(Recording, "provider", old)
    Recording.pull("/a")
    old.disable()
    del providers.defined[old.dotted_path]
    monkeypatch.setattr(
        Recording, "provider", type("New", (Provider,), {"base_url": old.base_url, "aliases": [old.dotted_path]})
    )
    drain()
    Recording.provider.enable()
    with respond(ANY):
        drain()
    assert statuses() == ["succeeded"]


def test_rows_can_be_found_by_their_feeds_class():
    Recording.pull("/a")
    Other.pull("/b")
    assert QueuedPull.objects.filter(feed=Other).cancel() == 1
    assert Pull.objects.get(feed=Other).status == "cancelled"


def test_the_system_check_finds_options_that_would_be_ignored(monkeypatch):
    assert check_code() == []
    monkeypatch.setattr(providers, "choices", {"": type("Slip", (Provider,), {"rate_limit": "1/s"})})
    assert [message.hint for message in check_code()] == ["Did you mean rate?"]


def test_a_feed_may_have_a_path_of_its_own():
    assert type("Matches", (Recording,), {"path": "/matches"}).path == "/matches"
