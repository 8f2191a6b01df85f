from datetime import timedelta

import pytest

from pulling import Credentials, Request
from pulling.credentials import bind
from pulling.models import ProviderState, Pull
from pulling.running import outages
from pulling.running.access import HeldCredentials
from pulling.running.credentials import decrypt, encrypt
from pulling.testing import in_turn, respond
from pulling.transport import outgoing
from scheduled_actions.testing import advance, now
from tests.pulling.helpers import paths, statuses
from tests.site.feeds import Light, Private
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def test_credentials_are_fetched_once_and_again_after_a_401_which_is_tried_once_more():
    Private.pull_many(["/a", Request("/b", method="POST"), "/c"])
    with respond({"/a": "ok", "/b": in_turn(401, "ok"), "/c": 401}) as sent:
        advance(60)
    assert [(paths([each]), each.headers["x-api-key"][-1]) for each in sent] == list(zip("abbcc", "11223", strict=True))
    assert statuses() == ["succeeded", "succeeded", "failed"]


def test_credentials_that_cannot_be_had_for_a_day_fail_the_pull_with_the_cause(monkeypatch):
    monkeypatch.setattr(Private.provider, "credentials", lambda self: {}["token"])
    monkeypatch.setattr(outages, "LONGEST_OUTAGE", 100)
    Private.pull("/a")
    advance(90, raise_errors=False)
    assert (statuses(), Private.provider.state().down) == ([], True)
    assert "KeyError" in Private.provider.state().cause
    advance(60, raise_errors=False)
    assert "KeyError" in Pull.objects.get().error


@pytest.mark.parametrize(
    "close", [lambda state: state.disable(), lambda state: state.pause(now() + timedelta(days=1), "")]
)
def test_a_provider_that_is_closed_is_not_asked_for_credentials(close):
    Private.provider.state()
    close(ProviderState.objects.all())
    Private.pull("/a")
    advance(60)
    assert not marks("credentials")


def test_under_the_default_rule_a_pull_waits_out_credentials_that_cannot_be_had(monkeypatch):
    calls = []

    def credentials(self):
        calls.append(now())
        return Credentials() if now() - calls[0] > timedelta(minutes=10) else {}["token"]

    monkeypatch.setattr(Light.provider, "credentials", credentials)
    Light.pull("/a")
    with respond({"/a": "ok"}):
        advance(700, raise_errors=False)
    assert (statuses(), Pull.objects.get().tries) == (["succeeded"], 1)
    assert len(calls) < 30


@pytest.mark.parametrize("value", ["a b+é", "", 7, True, b"\xffkey"])
@pytest.mark.parametrize("part", ["headers", "params"])
def test_other_workers_send_shared_credentials_as_the_one_that_logged_in_does(part, value):
    base_url = "https://api.test"
    first = bind(Credentials(**{part: {"key": value}}), base_url)
    stored = encrypt(HeldCredentials(first, version=1, obtained_at=0, expires_at=60), base_url)
    other = bind(decrypt(stored, base_url, now=1).given, base_url)
    assert (outgoing.merge(other.headers), other.query) == (outgoing.merge(first.headers), first.query)
