from unittest import mock

import pytest

from pulling import Credentials, Request
from pulling.models import Pull
from pulling.running.keyring import Keyring
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance
from tests.pulling.helpers import paths, statuses
from tests.site.feeds import Private

pytestmark = pytest.mark.django_db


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


@pytest.mark.parametrize(("ttl", "stale"), [(100, [False, True]), (None, [False, False])])
def test_credentials_go_stale_after_their_ttl(monkeypatch, ttl, stale):
    monkeypatch.setattr(Private.provider, "credentials", lambda self: Credentials(ttl=ttl))
    keyring = Keyring(Private.provider)

    def is_stale_at(seconds):
        with mock.patch("time.monotonic", return_value=seconds):
            return keyring.stale

    with mock.patch("time.monotonic", return_value=0):
        keyring.renew()
    assert [is_stale_at(99), is_stale_at(101)] == stale
