from datetime import UTC, datetime

import pytest

from pulling.headers import LONGEST_RETRY_AFTER, Headers, retry_after

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    "source",
    [
        b'HTTP/1.1 200 OK: fine\r\nETag:"a" \r\nVary: A\r\nvary: B\r\n\r\n',
        [("ETag", '"a"'), ("Vary", "A"), ("vary", "B")],
        {"ETag": '"a"', "Vary": "A, B"},
    ],
)
def test_names_match_in_any_case_and_repeats_are_joined(source):
    headers = Headers(source)
    assert dict(headers) == {"ETag": '"a"', "Vary": "A, B"}
    assert (headers["etag"], "VARY" in headers, "tag" in headers, headers.get("x")) == ('"a"', True, False, None)


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (" 120 ", 120),
        ("0", 0),
        ("1.5", 1.5),
        ("Sun, 01 Mar 2026 12:00:30 GMT", 30),
        ("Sunday, 01-Mar-26 12:00:30 GMT", 30),
        ("Sun Mar  1 12:00:30 2026", 30),
        ("Sat, 01 Mar 2036 12:00:00 GMT", LONGEST_RETRY_AFTER),
        pytest.param("9" * 5000, LONGEST_RETRY_AFTER, id="endless"),
        ("Sun, 01 Mar 2026 11:00:00 GMT", None),
        ("Sun, 99 Mar 99999999999999999999 12:00:00 GMT", None),
        *((nonsense, None) for nonsense in ("", "-1", "soon", "nan", "inf", "²")),
    ],
)
def test_retry_after_is_bounded_or_none(value, seconds):
    assert retry_after({"retry-after": value}, NOW) == seconds


def test_a_date_is_measured_by_the_providers_own_clock():
    headers = {"Date": "Sun, 01 Mar 2026 11:00:00 GMT", "Retry-After": "Sun, 01 Mar 2026 11:00:30 GMT"}
    assert retry_after(headers, NOW) == 30


def test_no_retry_after_is_none():
    assert retry_after({}, NOW) is None
