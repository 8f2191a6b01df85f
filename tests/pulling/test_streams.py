"""Feeds whose bodies go to a file."""

import gzip
import io
import os

import pytest
from django.db import OperationalError

from pulling import Feed, Response
from pulling.models import Pull, StoredResponse
from pulling.testing import respond
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import statuses
from tests.site.feeds import Base

pytestmark = pytest.mark.django_db
BODY = b"".join(b"line %d\r\n" % n for n in range(30_000))


@pytest.fixture
def feed():
    class Export(Feed):
        provider, stream, retry, seen, faults = Base, True, None, [], []

        def check(self, response):
            response.file.read(3)

        def on_response(self, response):
            with io.TextIOWrapper(response.file, newline="") as text:
                self.seen += [text.read().encode(), list(response.lines())[-1], response.content, response.file]
            if self.faults:
                raise self.faults.pop()

        def on_error(self, request, error):
            self.seen.append(error)

    return Export


@pytest.mark.parametrize("coding", ["identity", "gzip"])
def test_the_body_is_a_file_from_its_start_that_ends_with_the_handler(feed, coding):
    feed.pull("/a")
    body = gzip.compress(BODY[:99]) + gzip.compress(BODY[99:]) if coding == "gzip" else BODY
    with respond({"/a": (200, body, {"Content-Encoding": coding})}):
        drain()
    assert (feed.seen[:3], Pull.objects.get().size) == ([BODY, "line 29999", BODY], len(BODY))
    assert feed.seen[3].closed


@pytest.mark.parametrize(
    ("answer", "error"),
    [
        ((200, gzip.compress(BODY * 2), {"Content-Encoding": "gzip"}), "TooLarge"),
        ((200, gzip.compress(BODY)[:-99], {"Content-Encoding": "gzip"}), "CutBody"),
        ((404, BODY), "BadStatus"),
    ],
    ids=["large", "cut", "refused"],
)
def test_a_bad_body_fails_and_leaves_no_file_open(feed, answer, error):
    feed.max_bytes = len(BODY)
    feed.pull("/a")
    before = len(os.listdir("/dev/fd"))
    with respond({"/a": answer}):
        drain()
    assert type(feed.seen[0]).__name__ == error
    assert len(os.listdir("/dev/fd")) <= before  # An earlier test's idle connection may close meanwhile.


def test_observe_is_given_only_the_start_of_a_stream(feed, monkeypatch):
    sizes = []
    monkeypatch.setattr(Base, "observe", lambda self, response: sizes.append(len(response.text)))
    feed.pull("/a")
    with respond({"/a": BODY * 4}):
        drain()
    assert (sizes, feed.seen[0]) == ([1_000_000], BODY * 4)


@pytest.mark.parametrize(("method", "sends", "status"), [("GET", 2, "succeeded"), ("POST", 1, "failed")])
def test_a_stream_is_not_stored_while_the_database_is_away(feed, method, sends, status):
    feed.faults += [OperationalError("server closed the connection")] * 10
    feed.pull("/a", method=method)
    with respond({"/a": "whole"}) as sent:
        advance(10, raise_errors=False)
    assert (len(sent), statuses(), StoredResponse.objects.count()) == (sends, [status], 0)
    assert feed.seen[:40:4] == [b"whole"] * 10


@pytest.mark.parametrize(
    ("content", "charset", "lines"),
    [
        (b"", "utf-8", []),
        (b"a\n\nb\r", "utf-8", ["a", "", "b"]),
        ("\ufeffa\u2028b\r\nc".encode(), "latin1", ["a\u2028b", "c"]),
        ("é\nb\n".encode("utf-16"), "utf-8", ["é", "b"]),
        (b"\xe9\n", "latin1", ["é"]),
        (b"x" * 65_535 + b"\r\n" + "é".encode() * 70_000, "utf-8", ["x" * 65_535, "é" * 70_000]),
    ],
    ids=range(6),
)
def test_lines_are_decoded_as_text_is(content, charset, lines):
    assert list(Response(200, {"Content-Type": f"text/csv; charset={charset}"}, content).lines()) == lines
