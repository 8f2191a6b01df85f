from datetime import timedelta

from pulling.errors import BadStatus, Throttled
from pulling.response import Response


def test_only_statuses_that_may_pass_are_retryable():
    retryable = [status for status in range(300, 600) if BadStatus(Response(status)).retryable]
    assert retryable == [408, 425, 429, *range(500, 600)]


def test_a_bad_status_does_not_show_the_url():
    assert str(BadStatus(Response(404, url="https://a.test/secret"))) == "HTTP 404 Not Found"


def test_a_throttle_takes_seconds_or_a_timedelta():
    assert [Throttled(value).seconds for value in (None, 2, timedelta(minutes=1))] == [None, 2, 60]
