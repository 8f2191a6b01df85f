from base64 import b64encode
from urllib.parse import urljoin

import pytest

from pulling import errors
from pulling.credentials import Credentials, bind
from pulling.testing import respond
from pulling.transport import Fetch
from tests.pulling.helpers import fetch_now


def redirect(location, status=302):
    return status, "", {"Location": location}


def complete(answers, method="GET", url="https://a.test/", headers=None, body=None, **secrets):
    fetch = Fetch(method, url, headers, body)
    fetch.credentials = bind(Credentials(**secrets), "https://a.test")
    with respond(answers) as sent:
        fetch_now(fetch)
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
    fetch.credentials = bind(Credentials({"X-Key": "k"}, {"key": "k"}), "https://a.test")
    with respond(answers) as sent:
        fetch_now(fetch)
    for request, own in zip(sent, [True, False, True], strict=True):
        assert [name in request.headers for name in ("authorization", "cookie", "x-key")] == [own] * 3
        assert (request.url.count("key=k"), request.headers["accept"]) == (own, "text/csv")
    assert fetch.response.url == "https://a.test/back"


def test_credentials_do_not_go_with_a_request_for_another_origin():
    _, [request] = complete({"/": "ok"}, url="https://b.test/", params={"key": "k"})
    assert request.params == {}


@pytest.mark.parametrize(
    ("location", "sent_to"),
    [
        ("/f?page=2&other=s3cret%2Fkey", "/f?page=2"),
        ("/f?back=%2Fa%3Fk%3Ds3cret%252Fkey&page=2", "/f?page=2"),
        ("/f?state=" + b64encode(b"k=s3cret/key").decode(), "/f"),
        ("/f?t=t0ken-1234&n=7", "/f"),
        ("/f?type=application/json&v=2024-01-01", "/f?type=application/json&v=2024-01-01"),
        ("/s3cret/key/f", None),
        ("/f;k=%733cret%2fkey", None),
        ("/T0KEN-1234", None),
        ("/passw0rd", None),
        ("//t0ken-1234.b.test/f", None),
        ("//t0ken-1234@b.test/f", None),
    ],
)
def test_no_spelling_of_a_secret_follows_a_redirect_to_another_origin(location, sent_to):
    fetch = Fetch("GET", "https://me:passw0rd@a.test/")
    headers = {"X-Auth": "Bearer t0ken-1234", "Accept": "application/json", "Api-Version": "2024-01-01"}
    fetch.credentials = bind(Credentials(headers, {"k": "s3cret/key", "n": 7}), "https://a.test")
    with respond({"/": redirect(urljoin("https://b.test", location)), "/f": "ok"}) as sent:
        fetch_now(fetch)
    assert [request.url for request in sent[1:]] == ([f"https://b.test{sent_to}"] if sent_to else [])
    assert sent_to or str(fetch.error) == "https://a.test: a redirect would take a secret to another origin"


@pytest.mark.parametrize(
    ("cookie", "target", "arrives"),
    [
        ("c=1", "https://a.test/b", "own=1; c=1"),
        ("own=2", "https://a.test/b", "own=2"),
        ("c=1; Path=/other", "https://a.test/b", "own=1"),
        ("c=1; Max-Age=0", "https://a.test/b", "own=1"),
        ("c=1; Secure", "http://a.test/b", None),
        ("c=1", "https://b.test/b", None),
        ("c=1", "https://x.a.test/b", None),
        ("c=1; Domain=b.test", "https://b.test/b", None),
        ("c=1; Domain=a.test", "https://x.a.test/b", "c=1"),
        ("c=s3cret-key; Domain=a.test", "https://x.a.test/b", None),
    ],
)
def test_a_cookie_goes_where_a_browser_would_send_it_unless_it_is_a_secret(cookie, target, arrives):
    answers = {"/": (302, "", {"Location": target, "Set-Cookie": cookie}), "/b": "ok"}
    _, sent = complete(answers, headers={"cookie": "own=1"}, params={"k": "s3cret-key"})
    assert sent[1].headers.get("cookie") == arrives


@pytest.mark.parametrize(("body", "sends"), [(b'{"key": "s3cret-key"}', 1), (b'{"n": 1}', 2)])
def test_a_body_follows_a_redirect_to_another_origin_unless_it_holds_a_secret(body, sends):
    answers = {"/": redirect("https://b.test/b", 307), "/b": "ok"}
    assert len(complete(answers, "POST", body=body, params={"k": "s3cret-key"})[1]) == sends


def with_credential(value):
    fetch = Fetch("GET", "https://a.test/", {"x-key": "mine"})
    fetch.credentials = bind(Credentials({"X-Key": value}), "https://a.test")
    with respond({"/": "ok"}) as sent:
        fetch_now(fetch)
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
    _, [request] = complete({"/": "ok"}, headers={"Content-Length": "9", "accept-encoding": "gzip, compress"})
    assert ("content-length" in request.headers, request.headers["accept-encoding"]) == (
        False,
        "gzip, deflate, br, zstd",
    )
