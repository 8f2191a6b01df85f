import csv
import io

import pytest

from pulling import Request, Response, paging
from pulling.errors import BadPage
from tests.pulling.syncs.helpers import issue, synced, titles, variant

URL = "https://forge.example.com/a/list?size=2"


def following(style, body=None, records=(), headers=(), request=None):
    request = style.first_request(request or Request(URL))
    found = style.next_request(paging.Page(Response(200, headers, url=URL, request=request), list(records), body))
    return found and (found.json or found.url.removeprefix("https://forge.example.com"))


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ('<https://forge.example.com/b?x=1,2;3>; rel="next"', "/b?x=1,2;3"),
        ('</p>; rel="prev"; title="a, <b>; rel", <more>; REL=Next', "/a/more"),
        ('<?page=2>;rel="last next"', "/a/list?page=2"),
        ('</p>; rel="prev", </n>; rel="next-archive"', None),
        ("", None),
    ],
)
def test_a_link_header(header, expected):
    assert following(paging.LinkHeader(), headers={"LINK": header}) == expected


@pytest.mark.parametrize(
    ("style", "body", "records", "expected"),
    [
        (paging.NextUrl("links.next"), {"links": {"next": "/b"}}, [], "/b"),
        (paging.NextUrl("links.next"), {"links": None}, [1], None),
        (paging.NextUrl("@odata.nextLink"), {"@odata.nextLink": "/b"}, [], "/b"),
        (paging.Cursor("next"), {"next": "a+b="}, [], "/a/list?size=2&cursor=a%2Bb%3D"),
        (paging.Cursor("next"), {"next": ""}, [1], None),
        (paging.Cursor("next", more="more"), {"next": "x", "more": "false"}, [1], None),
        (paging.Cursor(("a", 0), "size", done="end"), {"a": [0], "end": False}, [1], "/a/list?size=0"),
        (paging.LastRecord("id", param="after"), [], [{"id": 1}, {"id": 2}], "/a/list?size=2&after=2"),
        (paging.LastRecord("id", param="after"), [], [], None),
        (paging.PageNumber("page", first=0), [], [1], "/a/list?size=2&page=1"),
        (paging.PageNumber("page"), [], [], None),
        (paging.PageNumber("page", more="next"), {"next": None}, [1], None),
        (paging.PageNumber("page", more="more"), {"more": True}, [], "/a/list?size=2&page=2"),
        (paging.Offset("skip"), [], [1, 2, 3], "/a/list?size=2&skip=3"),
    ],
)
def test_the_next_request(style, body, records, expected):
    assert following(style, body, records) == expected


def test_a_param_is_a_path_into_a_json_body():
    request = Request(URL, "POST", json={"query": "q", "paging": None})
    assert following(paging.Offset("paging.from"), [], [1], request=request) == {"query": "q", "paging": {"from": 1}}
    assert request.json["paging"] is None


@pytest.mark.parametrize(
    ("style", "body", "records"),
    [
        (paging.Cursor("next", more="more"), {"more": True}, [1]),
        (paging.Cursor("next", more="more"), {"next": "x"}, [1]),
        (paging.Cursor("next"), {"next": {"after": "x"}}, [1]),
        (paging.LastRecord("id"), {}, [{"key": 1}]),
        (paging.NextUrl("next"), {"next": "ftp://forge.example.com/"}, [1]),
    ],
)
def test_a_page_that_does_not_say_what_it_should_is_not_taken_for_the_last(style, body, records):
    with pytest.raises(BadPage):
        following(style, body, records)


@pytest.mark.django_db
class TestInARun:
    def test_a_loop_fails_the_run_before_a_page_is_fetched_twice(self):
        def answer(request):
            page = int(request.params.get("page", 0))
            return 200, [issue(page)], {"Link": f"<?page={page % 3 + 1}>; rel=next"}

        run = synced(answer)
        assert (run.status, len(run.sent), len(titles())) == ("failed", 4, 4)
        assert "loop" in run.error

    def test_a_provider_that_ignores_the_parameter_fails_the_run(self):
        run = synced([issue(1)], variant(paging=paging.PageNumber()))
        assert (run.status, "loop" in run.error) == ("failed", True)

    def test_pages_come_from_the_providers_origin_only(self):
        elsewhere = "https://other.example.com/repos/site/issues"
        run = synced((200, [], {"Link": f"<{elsewhere}>; rel=next"}))
        assert (run.status, len(run.sent), "origin" in run.error) == ("failed", 1, True)
        run = synced(lambda request: [issue(1)] if request.url == elsewhere else (302, "", {"Location": elsewhere}))
        assert (run.status, titles(), "origin" in run.error) == ("failed", {}, True)

    def test_a_sync_may_parse_and_page_by_itself(self):
        def next_request(self, response):
            page = response.request.properties.get("page", 1)
            return Request("/repos/site/issues", params={"p": 2}, properties={"page": 2}) if page == 1 else None

        sync = variant(
            parse=lambda self, response: csv.DictReader(io.StringIO(response.text)), next_request=next_request
        )
        synced(lambda request: f"number,title,updated_at\r\n{request.params.get('p', 1)},a,\r\n", sync)
        assert titles() == {1: "a", 2: "a"}


@pytest.mark.django_db
@pytest.mark.parametrize(("pages", "advised"), [(0, False), (1, True)])
def test_a_refusal_after_a_counted_page_fails_the_run_and_says_what_may_be_missing(pages, advised):
    sync = variant(paging=paging.PageNumber())
    run = synced(lambda request: 404 if int(request.params["page"]) > pages else [issue(1)], sync)
    assert (run.status, "more=" in run.error) == ("failed", advised)
