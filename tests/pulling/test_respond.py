from decimal import Decimal

import pytest

from pulling import errors
from pulling.response import Response
from pulling.testing import Answer, UnexpectedRequest, in_turn, respond
from pulling.transport import Fetch
from tests.pulling.helpers import fetch_now

URL = "https://a.test/v1/matches?day=1&team=K%C3%B6ln"


def pull(url=URL, method="GET", **options):
    fetch_now(fetch := Fetch(method, url, **options))
    return fetch


@pytest.mark.parametrize(
    ("answer", "status", "text"),
    [
        ({"odds": Decimal("1.5")}, 200, '{"odds": "1.5"}'),
        ([500, "a list"], 200, '[500, "a list"]'),
        ("Köln", 200, "Köln"),
        (b"bytes", 200, "bytes"),
        (404, 404, ""),
        ((500, "sorry"), 500, "sorry"),
        ((204, None), 204, ""),
        ((429, {}, {"Retry-After": 5}), 429, "{}"),
        (Answer("made", status=201), 201, "made"),
        (Response(202, {}, b"taken"), 202, "taken"),
        (lambda request: request.params["team"], 200, "Köln"),
    ],
)
def test_an_answer_becomes_a_response(answer, status, text):
    with respond({URL: answer}):
        response = pull().response
    assert (response.status, response.text, response.url) == (status, text, URL)


def test_the_closest_key_answers():
    keys = ["/v1/matches", "https://A.test/v1/matches", "/v1/matches?day=1", "/v1/matches?team=Köln&day=1"]
    for count in range(1, 5):
        with respond({key: key for key in keys[:count]}):
            assert pull().response.text == keys[count - 1]


@pytest.mark.parametrize("key", ["/v1", "/v1/matches/", "/v1/matches?day=2", "https://b.test/v1/matches"])
def test_a_request_with_no_answer_raises_and_names_its_url(key):
    with respond({key: "ok"}), pytest.raises(UnexpectedRequest, match=r"GET https://a\.test/v1/matches"):
        pull()


def test_a_request_outside_respond_raises():
    with respond({URL: "ok"}):
        pass
    with pytest.raises(AssertionError, match=r"https://a\.test/v1/matches"):
        pull()


def test_in_turn_repeats_its_last_answer_and_an_iterator_runs_out():
    with respond({URL: in_turn(500, 200)}):
        assert [pull().response.status for _ in range(3)] == [500, 200, 200]
    with respond({URL: iter([500])}):
        pull()
        with pytest.raises(UnexpectedRequest, match="run out"):
            pull()


@pytest.mark.parametrize(
    ("answer", "kind", "sent"),
    [
        (TimeoutError(), errors.TimedOut, True),
        (errors.TimedOut, errors.TimedOut, True),
        (errors.ConnectionFailed("down"), errors.ConnectionFailed, False),
        (ConnectionRefusedError, errors.ConnectionFailed, False),
        (ConnectionResetError(), errors.ConnectionLost, True),
    ],
)
def test_an_exception_is_a_network_failure(answer, kind, sent):
    with respond({URL: answer}):
        error = pull().error
    assert (type(error), error.sent) == (kind, sent)


def test_a_mistake_in_the_test_is_raised_as_it_is():
    with respond({URL: lambda request: request.params["missing"]}), pytest.raises(KeyError):
        pull()
    with respond({URL: lambda request: None}), pytest.raises(TypeError, match="not an answer"):
        pull()


def test_what_was_sent_is_listed():
    with respond({URL: 200}) as sent:
        pull(method="POST", headers={"X-A": "1"}, body=b'{"q": 1}')
    [request] = sent
    assert (request.method, request.url, request.headers["x-a"], request.json()) == ("POST", URL, "1", {"q": 1})


def test_an_inner_block_adds_to_the_outer_one():
    with respond({"/a": "outer", "/b": "outer"}) as everything:
        with respond({"/a": "inner"}) as some:
            assert [pull(f"https://a.test/{path}").response.text for path in "ab"] == ["inner", "outer"]
        assert pull("https://a.test/a").response.text == "outer"
    assert (len(everything), len(some)) == (3, 2)


def test_the_size_limit_applies():
    with respond({URL: "four"}):
        assert isinstance(pull(max_bytes=3).error, errors.TooLarge)
