from types import SimpleNamespace

import pytest

from pulling import errors
from pulling.testing import fetch_offline, respond
from pulling.transport import Fetch


def redirect(location, status=302):
    return status, "", {"Location": location}


def complete(answers, method="GET", url="https://a.test/", headers=None, body=None, **secrets):
    fetch = Fetch(method, url, headers, body)
    fetch.credentials = SimpleNamespace(**{"origin": "https://a.test", "headers": None, "params": None, **secrets})
    with respond(answers) as sent:
        fetch_offline(fetch)
    return fetch, sent


@pytest.mark.parametrize(
    ("method", "status", "then"),
    [("POST", 301, "GET"), ("POST", 302, "GET"), ("PUT", 303, "GET"), ("PUT", 302, "PUT"), ("POST", 307, "POST")],
)
def test_a_redirect_keeps_or_drops_the_method_with_its_body(method, status, then):
    answers = {"/": redirect("/b", status), "/b": "ok"}
    fetch, sent = complete(answers, method, headers={"Content-Type": "text/csv"}, body=b"x")
    kept = then == method
    assert (sent[1].method, sent[1].body == b"x", "content-type" in sent[1].headers) == (then, kept, kept)
    assert (fetch.redirected, fetch.response.url) == (True, "https://a.test/b")


def test_a_redirect_with_no_location_is_the_response():
    fetch, _ = complete({"/": 302})
    assert (fetch.response.status, fetch.redirected) == (302, False)


def test_a_loop_of_redirects_ends():
    fetch, sent = complete({"/": redirect("/")})
    assert (type(fetch.error), fetch.error.retryable, len(sent)) == (errors.TooManyRedirects, False, 11)


@pytest.mark.parametrize("location", ["file:///x", "gopher://a.test/", "mailto:a@a.test", "http://[", "//a.test:1e9"])
def test_a_redirect_leads_only_to_http(location):
    fetch, sent = complete({"/": redirect(location)})
    assert (type(fetch.error), len(sent)) == (errors.BadRedirect, 1)


def test_a_failure_to_connect_after_a_redirect_counts_as_sent():
    fetch, _ = complete({"/": redirect("/b", 303), "/b": ConnectionRefusedError}, "POST")
    assert (type(fetch.error), fetch.error.sent) == (errors.ConnectionFailed, True)


@pytest.mark.parametrize("other", ["https://b.test", "http://a.test", "https://a.test:8443", "https://x.a.test"])
def test_secrets_skip_another_origin_and_return_with_their_own(other):
    answers = {"/": redirect(f"{other}/away"), "/away": redirect("https://A.test:443/back?key=k"), "/back": "ok"}
    fetch = Fetch("GET", "https://me:pw@a.test/", {"Cookie": "c", "Accept": "text/csv"})
    fetch.credentials = SimpleNamespace(origin="https://a.test", headers={"X-Key": "k"}, params={"key": "k"})
    with respond(answers) as sent:
        fetch_offline(fetch)
    for request, own in zip(sent, [True, False, True], strict=True):
        assert [name in request.headers for name in ("authorization", "cookie", "x-key")] == [own] * 3
        assert (request.url.count("key=k"), request.headers["accept"]) == (own, "text/csv")
    assert fetch.response.url == "https://a.test/back"


def test_credentials_do_not_go_with_a_request_for_another_origin():
    _, [request] = complete({"/": "ok"}, url="https://b.test/", params={"key": "k"})
    assert request.params == {}


def with_credential(value):
    fetch = Fetch("GET", "https://a.test/", {"x-key": "mine"})
    fetch.credentials = SimpleNamespace(origin="https://a.test", headers={"X-Key": value}, params=None)
    with respond({"/": "ok"}) as sent:
        fetch_offline(fetch)
    return fetch, sent


@pytest.mark.parametrize("value", ["token\n", " token", b"token"])
def test_a_credential_is_sent_clean_in_place_of_the_requests_header(value):
    assert with_credential(value)[1][0].headers["x-key"] == "token"


@pytest.mark.parametrize("value", ["token\r\nX-More: 1", "token\0", "token€", None])
def test_a_credential_that_is_no_header_is_refused_without_being_shown(value):
    fetch, sent = with_credential(value)
    assert (type(fetch.error), fetch.error.sent, sent) == (errors.Unsendable, False, [])
    assert "X-Key" in str(fetch.error)
    assert "token" not in str(fetch.error)


def test_a_request_cannot_misstate_its_framing_or_ask_for_what_cannot_be_decompressed():
    _, [request] = complete({"/": "ok"}, headers={"Content-Length": "9", "accept-encoding": "gzip, br, zstd"})
    assert ("content-length" in request.headers, request.headers["accept-encoding"]) == (False, "gzip, deflate")
