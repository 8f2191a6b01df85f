from datetime import timedelta

import pytest

from pulling import Credentials, Feed, Provider, Request
from pulling.credentials import bind
from pulling.testing import respond
from scheduled_actions.testing import drain
from tests.site.feeds import Recording
from tests.site.models import Write

pytestmark = pytest.mark.django_db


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


def test_booleans_are_spelt_as_in_json():
    fields = {"archived": False, "any": [True, None, 0]}
    request = Request("/a", "POST", params=fields, data=fields, headers={"X-Dry-Run": False})
    query = "archived=false&any=true&any=0"
    assert (request.url, request.data, request.headers["X-Dry-Run"]) == (f"/a?{query}", query.encode(), "false")
    assert bind(Credentials(params=fields), "https://a.test").query == query
