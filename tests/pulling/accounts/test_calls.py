"""Asking for an account's pulls, schedules and polls, and the verbs of `for_account`."""

import pytest
from django.db import transaction

from pulling import Feed, Poll, Provider, Request
from pulling.models import AccountState, PollState, Pull, QueuedPull, ScheduledPull, Validator
from pulling.provider import providers
from pulling.testing import respond
from pulling.transport import addresses
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import ANY, paths, statuses
from tests.site.customers import Plain, Tenant, Tenants, logins
from tests.site.feeds import Anywhere, Other, provider_and_feed
from tests.site.models import Write

pytestmark = pytest.mark.django_db


def accounts_of(sent):
    return [request.headers["authorization"].split("-")[2] for request in sent]


def history():
    return [(pull.url.rpartition("/")[2], pull.account) for pull in Pull.objects.order_by("pk")]


def always(response):
    return True


def pull_more(response):
    Tenant.pull("/b")


def test_a_number_and_its_text_are_one_account_and_others_share_no_twin():
    for account in (7, "7", 8, None):
        Tenant.pull("/a", account=account)
        Tenant.pull("/b", account=account, dedupe_key="same")
    assert [QueuedPull.objects.filter(account=each).count() for each in ("7", 8, None, "9")] == [4, 2, 2, 0]
    assert [pull.account for pull in QueuedPull.objects.order_by("pk")][::2] == ["7", "7", "8", None]
    with respond(ANY) as sent:
        drain()
    assert sorted(accounts_of(sent)) == ["7", "7", "8", "8", "None", "None"]
    assert [pull.duplicates for pull in Pull.objects.filter(account="7")] == [1, 1]
    assert not Job.objects.exists()


@pytest.mark.parametrize("account", ["A#b$", "Ünï 😀", "x" * 200, 0, "a "])
def test_any_text_is_an_account_of_its_own(account):
    Plain.pull("/a", account=account)
    Plain.pull("/a", account="a")
    assert QueuedPull.objects.filter(account=account).get().account == str(account)
    with respond(ANY):
        drain()
    assert history() == [("a", str(account)), ("a", "a")]


@pytest.mark.parametrize(
    ("call", "text"),
    [
        (lambda: Plain.pull("/a", account="x" * 201), "the limit is 200"),
        (lambda: Plain.pull("/a", account=" "), "account is required"),
        (lambda: Plain.pull("/a", account=Write()), "not a Write"),
        (lambda: Plain.pull("/a", account=True), "not a bool"),
        (lambda: Plain.pull("/a", cost=0), "cost must be"),
        (lambda: Plain.pull(Request("/a", account=1), account=2), "a request has the account '1'"),
        (lambda: Anywhere.pull("http://a.test", account=1), "needs a provider"),
        (lambda: Plain.schedule("k", [Request("/a", account=1), "/b"], every=5), "different accounts"),
        (lambda: Plain.provider.for_account(None), "not a NoneType"),
        (lambda: Plain.provider.for_account(1).configure(rate="fast"), "rate 'fast'"),
        (lambda: Plain.provider.for_account(1).configure(base_url="git.example"), "http or https"),
        (lambda: Plain.provider.for_account(1).configure(base_url="http://127.0.0.1/api"), "public address"),
        (lambda: Plain.provider.for_account(1).configure(limit="1/s"), "not limit"),
        (lambda: provider_and_feed("BadAccountRate", account_rate="5"), "account_rate '5'"),
        (lambda: provider_and_feed("Small", account_rate="5/h").pull("/a", account=1, cost=6), "could never allow"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(call, text):
    with pytest.raises(ValueError, match=text):
        call()
    assert (Job.objects.count(), AccountState.objects.count()) == (0, 0)


def test_what_a_handler_asks_of_its_provider_has_its_account(monkeypatch):
    def on_response(self, response):
        if response.url.endswith("a"):
            self.pull("/b")
            self.pull("/c", account=None)
            self.pull_many(["/d"], account=9)
            Other.pull("/e")
            Poll(self.request("/f")).until_true(always).static_delay(1).execute()

    monkeypatch.setattr(Tenant, "on_response", on_response)
    Tenant.pull("/a", account=7)
    with respond(ANY):
        drain()
    assert dict(history()) == {"a": "7", "b": "7", "c": None, "d": "9", "e": None, "f": "7"}


def test_a_polls_callback_has_its_account():
    Poll(Tenant.request("/a", account=7)).until_true(always).then(pull_more).static_delay(1).execute()
    with respond(ANY) as sent:
        drain()
    assert (accounts_of(sent), PollState.objects.get().account) == (["7", "7"], "7")


def test_there_is_one_schedule_for_each_feed_account_and_key():
    for account in (7, "7", 8, None):
        Tenant.schedule("open", "/a", every=60, account=account)
    Tenant.schedule("supplied", every=60, account=9)
    assert [ScheduledPull.objects.filter(account=each).count() for each in (7, 8, None)] == [1, 1, 1]
    with respond(ANY | {"/supplied": "ok"}) as sent:
        advance(61)
    assert sorted(accounts_of(sent)) == sorted(["7", "8", "9", "None"] * 2)


def test_a_disabled_accounts_schedules_pile_nothing_up():
    Tenants.for_account(7).disable()
    Tenant.schedule("fixed", "/a", every=1, account=7)
    Tenant.schedule("supplied", every=1, account=7)
    advance(5)
    assert QueuedPull.objects.count() == 2


def test_a_retried_pull_keeps_its_account():
    Tenant.pull("/a", account=7)
    with respond({"/a": 404}):
        drain()
    Pull.objects.get().retry()
    assert QueuedPull.objects.get().account == "7"


@pytest.mark.usefixtures("still_clock")
def test_a_disabled_or_paused_account_waits_alone():
    off, paused = Tenants.for_account("off"), Tenants.for_account("paused")
    assert (off.status, off.cause) == ("open", "")
    off.disable()
    paused.pause("10m")
    for path, account in zip("abc", ["off", "paused", "other"], strict=True):
        Tenant.pull(path, account=account)
    with respond(ANY) as sent:
        advance(599)
        assert (paths(sent), off.status, paused.status, logins("off")) == ("c", "disabled", "paused", [])
        assert not Job.objects.ready().exists()
        advance(2)
        assert (paths(sent), paused.status, paused.cause) == ("cb", "open", "")
        off.enable()
        drain()
    assert paths(sent) == "cba"


def test_a_new_base_url_is_used_with_new_credentials_and_no_old_validator():
    account = Tenants.for_account(7)
    with respond({"/a": (200, "", {"ETag": "1"}), "/v3/a": "ok"}) as sent:
        for settings in (
            {},
            {"base_url": " https://Git.acme.test/v3 ", "rate": "9/h"},
            {"rate": None},
            {"base_url": None},
        ):
            account.configure(**settings)
            Tenant.pull("/a", account=7)
            drain()
    assert [each.url for each in sent] == [f"{Tenants.base_url}/a", *["https://git.acme.test/v3/a"] * 2, sent[0].url]
    assert [each.headers["authorization"][-1] for each in sent] == list("1223")
    assert logins("7")[1].base_url == "https://git.acme.test/v3"
    assert not any("if-none-match" in each.headers for each in sent)


def test_a_provider_may_have_only_its_accounts_addresses():
    class Shops(Provider):
        pass

    class Orders(Feed):
        provider = Shops

    Shops.for_account(1).configure(base_url="https://one.test")
    Orders.pull_many([Request("/a", account=1), Request("/a", account=2)])
    with respond(ANY) as sent:
        drain()
    assert ([each.url for each in sent], statuses()) == (["https://one.test/a"], ["succeeded", "failed"])


def test_a_private_provider_may_have_private_accounts():
    feed = provider_and_feed("InHouse", base_url="http://127.0.0.1:1")
    feed.provider.for_account(1).configure(base_url="http://127.0.0.2:1")
    assert addresses.is_private_url(feed.provider.for_account(1).base_url)


def test_remove_leaves_nothing_of_the_account_and_all_of_the_others():
    with respond({"/a": (200, "", {"ETag": "1"})}):
        Tenant.pull_many([Request("/a", account=7), Request("/a", account=8)])
        drain()
    for account in (7, 8):
        Tenants.for_account(account).disable()
        Tenant.pull("/b", account=account)
        Tenant.pull("/c", account=account, delay=100)
        Tenant.schedule("k", "/d", every=60, account=account)
        Poll(Tenant.request("/e", account=account)).until_true(always).static_delay(1).execute()
    drain()
    Tenants.for_account(7).remove()
    drain()
    for model in (QueuedPull, ScheduledPull):
        assert {row.account for row in model.objects.all()} == {"8"}
    assert (Validator.objects.count(), AccountState.objects.get().key) == (1, "8")
    assert PollState.objects.get(account=7).status == "cancelled"
    Tenant.pull("/a", account=7)
    with respond(ANY) as sent:
        drain()
    assert (sent[0].headers["authorization"][-1], "if-none-match" in sent[0].headers) == ("2", False)


@pytest.mark.parametrize("atomic", [True, False])
def test_remove_discards_what_is_in_flight_with_what_it_would_ask_for(monkeypatch, atomic):
    monkeypatch.setattr(Tenant, "atomic", atomic)
    monkeypatch.setattr(Tenant, "on_response", lambda self, response: self.pull("/b"))
    Tenant.pull("/a", account=7)
    with respond({"/a": lambda request: Tenants.for_account(7).remove() or "ok"}):
        drain()
    assert (statuses(), Job.objects.count(), AccountState.objects.count()) == (["cancelled"], 0, 0)


def test_a_handler_may_remove_its_own_account(monkeypatch):
    monkeypatch.setattr(Tenant, "on_response", lambda self, response: Tenants.for_account(7).remove())
    Tenant.pull_many(["/a", "/b"], account=7)
    with respond(ANY):
        drain()
    assert (statuses(), Job.objects.count(), AccountState.objects.count()) == (["cancelled", "succeeded"], 0, 0)


def test_calls_join_the_callers_transaction():
    with transaction.atomic():
        Plain.pull("/a", account=1)
        Plain.provider.for_account(1).disable()
        transaction.set_rollback(True)
    assert (Job.objects.count(), Plain.provider.for_account(1).status) == (0, "open")


def test_a_renamed_provider_keeps_its_accounts_and_their_pulls(monkeypatch):
    old = provider_and_feed("BeforeTheMove")
    old.provider.for_account(1).configure(base_url="https://one.test")
    old.pull("/a", account=1)
    monkeypatch.delitem(providers.defined, old.provider.dotted_path)
    monkeypatch.setattr(old, "provider", provider_and_feed("AfterTheMove", aliases=[old.provider.dotted_path]).provider)
    with respond(ANY) as sent:
        drain()
    assert ([each.url for each in sent], AccountState.objects.count()) == (["https://one.test/a"], 1)

    old.pull("/b", account=1, delay=60)
    old.provider.for_account(1).remove()
    assert not QueuedPull.objects.exists()
