import pytest

from pulling.transport import origin_of
from pulling.transport.secrets import Secrets
from pulling.transport.urls import resolve


@pytest.mark.parametrize(
    ("url", "origin"),
    [
        ("HTTPS://API.Example.com:443/a?b#c", "https://api.example.com"),
        ("http://me:p@ss@example.com:8080?a=@b", "http://example.com:8080"),
        ("http://example.com:443", "http://example.com:443"),
        ("http://Straße.example/", "http://xn--strae-oqa.example"),
        ("http://βόλος.example/", "http://xn--nxasmm1c.example"),
        ("http://my_app.i❤.example/", "http://my_app.xn--i-7iq.example"),
        ("http://[::1]:80/", "http://[::1]"),
        ("http://example.com#@other.test/", "http://example.com"),
    ],
)
def test_an_origin_has_one_spelling(url, origin):
    assert origin_of(url) == origin


@pytest.mark.parametrize("url", ["/a", "ftp://a.test/", "http:///a", "http://a.test:x/", "http://a b/", "http://[::1"])
def test_only_http_urls_have_an_origin(url):
    with pytest.raises(ValueError):  # noqa: PT011
        origin_of(url)


@pytest.mark.parametrize(
    ("location", "url"),
    [
        ("../c d?e=%20", "https://a.test/c%20d?e=%20"),
        ("?page=2#top", "https://a.test/x/y?page=2"),
        ("//B.test", "https://b.test/"),
        ("/caf\xc3\xa9", "https://a.test/caf%C3%A9"),
        ("/caf\xe9", "https://a.test/caf%E9"),
        ("http://m\xc3\xbcnchen.test/", "http://xn--mnchen-3ya.test/"),
        ("https://a.test\\@b.test/", "https://a.test%5C@b.test/"),
    ],
)
def test_a_location_becomes_an_ascii_url(location, url):
    assert resolve("https://a.test/x/y?z", location) == url


def test_only_the_given_names_with_their_values_leave_a_query():
    secrets = Secrets("https://a.test", params=frozenset({("key", "a b"), ("n", "1")}))
    assert secrets.without_params("/a?key=a%20b&key=other&x=%7e&n=1") == "/a?key=other&x=%7e"
    assert secrets.without_params("/a?key=a+b") == "/a"
