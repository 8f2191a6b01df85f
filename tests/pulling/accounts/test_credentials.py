"""Credentials that all workers share, and what becomes of an account that cannot get them."""

import random
import time

import pytest
from django.core import serializers

import pulling
from pulling import Request, signals
from pulling.models import AccountState, ProviderState, Pull, QueuedPull
from pulling.testing import in_turn, respond
from scheduled_actions.engine import clock
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.customers import Tenant, Tenants, logins

pytestmark = pytest.mark.django_db
each_kind = pytest.mark.parametrize("account", [None, "7"])


def token_used(account):
    """Each `drain` has a new worker, which knows only what is stored."""
    Tenant.pull("/a", account=account)
    with respond(ANY) as sent:
        drain()
    return int(sent[0].headers["authorization"][-1])


def stored():
    return serializers.serialize("json", [*ProviderState.objects.all(), *AccountState.objects.all()])


@each_kind
def test_one_call_serves_every_worker_until_the_ttl_or_they_are_forgotten(account):
    assert [token_used(account), token_used(account)] == [1, 1]
    assert "token-of" not in stored()
    advance(3601)
    assert token_used(account) == 2
    (Tenants.for_account(account) if account else Tenants).forget_credentials()
    assert token_used(account) == 3


@pytest.mark.parametrize(("took", "then", "token"), [(3000, 601, 2), (3000, 500, 1), (4000, 1, 2)])
def test_a_ttl_counts_from_the_start_of_a_slow_call(monkeypatch, took, then, token):
    def slowly(self, log_in=Tenants.credentials):
        seconds[0] += took
        return log_in(self)

    seconds = [time.time()]
    monkeypatch.setattr(clock, "stand_in", lambda: seconds[0])
    monkeypatch.setattr(Tenants, "credentials", slowly)
    assert token_used("7") == 1
    seconds[0] += then
    assert token_used("7") == token


@each_kind
def test_those_with_no_ttl_are_never_stored(monkeypatch, account):
    monkeypatch.setattr(Tenants, "ttl", None)
    assert [token_used(account), token_used(account)] == [1, 2]
    assert not any(row.credentials for model in (ProviderState, AccountState) for row in model.objects.all())


def test_a_new_secret_key_loses_only_what_can_be_fetched_again(settings):
    token_used("7")
    settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = "new", [settings.SECRET_KEY]
    assert token_used("7") == 1
    settings.SECRET_KEY_FALLBACKS = []
    assert token_used("7") == 2


def test_auth_is_each_accounts_own_beside_shared_credentials(monkeypatch):
    def auth(self):
        return lambda request: request.headers.update({"Signed-For": self.account}) or request

    monkeypatch.setattr(Tenants, "auth", property(auth))
    with respond(ANY) as sent:
        for account in (1, 2, 1):
            Tenant.pull("/a", account=account)
            drain()
    assert [(each.headers["signed-for"], each.headers["authorization"][-3:]) for each in sent] == [
        ("1", "1-1"),
        ("2", "2-1"),
        ("1", "1-1"),
    ]


@pytest.mark.parametrize("hook", ["observe", "check"])
def test_unauthorized_renews_and_tries_once_more_even_a_post(monkeypatch, hook):
    def refuse(self, response):
        if response.text == "invalid_token":
            raise pulling.Unauthorized

    monkeypatch.setattr(Tenants if hook == "observe" else Tenant, hook, refuse)
    Tenant.pull_many([Request("/a", method="POST"), "/b"], account=7)
    with respond({"/a": in_turn("invalid_token", "ok"), "/b": "invalid_token"}) as sent:
        drain()
    assert (paths(sent), statuses(), len(logins("7"))) == ("aabb", ["succeeded", "failed"], 3)


def test_a_401_for_credentials_that_have_been_replaced_uses_no_try():
    def replace_and_refuse(request):
        Tenants.for_account(7).forget_credentials()
        return 401

    Tenant.pull("/a", account=7)
    with respond({"/a": in_turn(401, replace_and_refuse, replace_and_refuse, "ok")}):
        drain()
    assert [(pull.status, pull.tries) for pull in Pull.objects.all()] == [("succeeded", 1)]


@each_kind
@pytest.mark.parametrize("hook", ["credentials", "observe", "check"])
def test_revoked_disables_with_its_cause_and_the_pulls_wait(monkeypatch, account, hook):
    def revoke(self, *response):
        raise pulling.Revoked("the grant is gone")

    def receiver(sender, provider, account, **more):
        heard.append((provider, account))

    heard, subject = [], Tenants.for_account(account) if account else Tenants
    signals.account_revoked.connect(receiver)
    Tenant.pull_many([Request("/a", method="POST"), "/b"], account=account)
    with respond(ANY):
        with monkeypatch.context() as patch:
            patch.setattr(Tenant if hook == "check" else Tenants, hook, revoke)
            advance(100)
        state = subject if account else subject.state()
        assert (state.status, state.cause, heard) == ("disabled", "the grant is gone", [(Tenants, account)])
        assert QueuedPull.objects.count() == 2
        subject.enable()
        drain()
    assert [(pull.status, pull.tries) for pull in Pull.objects.all()] == [("succeeded", 1)] * 2


def test_an_account_whose_credentials_raise_is_down_alone_and_asked_at_growing_waits(monkeypatch):
    real, calls = Tenants.credentials, []
    Tenant.pull_many([Request("/a", account="bad"), Request("/b", account="good")])
    with respond(ANY) as sent:
        with monkeypatch.context() as patch:
            patch.setattr(
                Tenants, "credentials", lambda self: real(self) if self.account == "good" else calls.append(1) or 1 / 0
            )
            advance(100, raise_errors=False)
        assert (paths(sent), len(calls)) == ("b", 9)
        assert "ZeroDivisionError" in Tenants.for_account("bad").cause
        advance(30)
    assert (statuses(), Tenants.for_account("bad").cause) == (["succeeded"] * 2, "")


@pytest.mark.parametrize("seed", range(2))
def test_nothing_of_one_account_ever_reaches_another(monkeypatch, seed):
    chance, accounts, handled, asked = random.Random(seed), [None, "1", "10", "1#0", "a", "A"], [], set()

    def provider(request):
        owner = request.headers["authorization"].removeprefix("Bearer token-of-").rpartition("-")[0]
        assert request.headers.get("if-none-match", f"{owner}.").startswith(f"{owner}.")
        trouble = chance.choice([401, 503, (429, "", {"Retry-After": 2}), (302, "", {"Location": "/b"}), *[None] * 12])
        return trouble or (200, owner, {"ETag": f"{owner}.{chance.random()}"})

    def on_response(self, response):
        handled.append((response.text, str(response.request.account)))
        if chance.random() < 0.2:
            self.pull("/b")

    monkeypatch.setattr(Tenant, "on_response", on_response)
    with respond({"/a": provider, "/b": provider}):
        for _ in range(60):
            account = chance.choice(accounts)
            Tenant.pull(chance.choice("ab"), account=account, dedupe_key=chance.choice([None, "same"]))
            asked.add(account)
            if account and chance.random() < 0.1:
                chance.choice([Tenants.for_account(account).remove, Tenants.for_account(account).forget_credentials])()
            if chance.random() < 0.3:
                advance(chance.choice([0, 3, 4000]))
        advance(200)
    assert [pair for pair in handled if pair[0] != pair[1]] == []
    assert ({pull.account for pull in Pull.objects.all()}, QueuedPull.objects.count()) == (asked, 0)
    assert len(handled) > 20
