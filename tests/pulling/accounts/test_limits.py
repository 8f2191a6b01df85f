"""The order of accounts' pulls, and their limits: declared, reported and reserved."""

from datetime import timedelta
from itertools import count

import pytest

import pulling
from pulling import Priority, Request, allowances
from pulling.models import AccountState, ProviderState, Pull, QueuedPull
from pulling.testing import in_turn, respond
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import ANY, claim_from, paths, statuses
from tests.site.customers import Plain
from tests.site.feeds import Recording, provider_and_feed

pytestmark = pytest.mark.django_db
numbers = count()
each_kind = pytest.mark.parametrize("account", [None, 7])


def feed_with(**options):
    return provider_and_feed(f"Limited{next(numbers)}", **options)


def pull_each(feed, letters, **options):
    feed.pull_many([Request(f"/{letter}?{next(numbers)}", **options) for letter in letters])


def test_order_is_priority_then_accounts_in_turn_then_arrival():
    pull_each(Plain, "aaa", account=1)
    pull_each(Plain, "bc", account=2)
    pull_each(Plain, "ddd")
    pull_each(Plain, "ee", account=2, priority=Priority.HIGH)
    pull_each(Plain, "f", account=3, priority=Priority.LOW)
    with respond(ANY) as sent:
        drain()
    order = paths(sent)
    assert (order[:2], set(order[2:5]), set(order[5:8]), set(order[8:10]), order[10:]) == (
        "ee",
        set("abd"),
        set("acd"),
        set("ad"),
        "f",
    )


def test_a_new_account_does_not_wait_behind_a_backlog():
    pull_each(Plain, "a" * 20, account=1)
    with respond(ANY | {"/a": in_turn("ok", lambda request: Plain.pull("/b", account=2) and "ok", "ok")}) as sent:
        drain()
    assert paths(sent).index("b") <= 3


def test_each_account_has_its_own_quota_under_the_providers():
    feed = feed_with(rate="6/h", account_rate="2/m")
    feed.provider.for_account(2).configure(rate="3/m")
    pull_each(feed, "aaaa", account=1)
    pull_each(feed, "bbbb", account=2)
    with respond(ANY) as sent:
        for seconds, expected in [(59, "aabbb"), (3, 6), (3400, 6), (300, 8)]:
            advance(seconds)
            assert expected in (len(sent), "".join(sorted(paths(sent))))


@pytest.mark.parametrize(("limit", "account"), [("rate", None), ("rate", 7), ("account_rate", 7)])
def test_a_cost_counts_as_so_many_requests_and_is_not_passed_by_cheaper_pulls(limit, account):
    feed = feed_with(**{limit: "10/m"})
    feed.pull_many([Request(path, cost=cost, account=account) for path, cost in zip("abcd", [1, 6, 4, 1], strict=True)])
    with respond(ANY) as sent:
        advance(59)
        assert paths(sent) == "ab"
        advance(3)
    assert paths(sent) == "abcd"


def test_redirects_count_against_an_accounts_quota():
    feed = feed_with(account_rate="3/m")
    pull_each(feed, "aa", account=1)
    with respond(ANY | {"/a": (302, "", {"Location": "/b"})}) as sent:
        advance(30)
        assert paths(sent) == "aba"
        advance(40)
    assert statuses() == ["succeeded"] * 2


@pytest.mark.parametrize(("limit", "account"), [("rate", None), ("rate", 7), ("account_rate", 7)])
def test_the_reserve_of_a_declared_quota_is_for_high_and_above(limit, account):
    feed = feed_with(reserve=0.2, **{limit: "10/h"})
    pull_each(feed, "a" * 9, account=account)
    with respond(ANY) as sent:
        advance(60)
        assert len(sent) == 8
        pull_each(feed, "bbb", account=account, priority=Priority.HIGH)
        advance(60)
        assert paths(sent) == "a" * 8 + "bb"
        advance(3600)
    assert paths(sent)[10:] == "ba"


class Window:
    """A provider that allows so many requests in each minute, and says what is left."""

    def __init__(self, size, **more_headers):
        self.size, self.more_headers, self.ends_at, self.refusals = size, more_headers, now(), 0

    def __call__(self, request):
        if now() >= self.ends_at:
            self.ends_at, self.left = now() + timedelta(minutes=1), self.size
        self.left -= 1
        self.refusals += self.left < 0
        values = {"Limit": self.size, "Remaining": max(self.left, 0), "Reset": self.ends_at.timestamp()}
        headers = {f"X-RateLimit-{name}": value for name, value in (values | self.more_headers).items()}
        return 403 if self.left < 0 else 200, "", headers


@each_kind
def test_what_a_response_says_is_left_is_obeyed_with_its_reserve(account):
    feed, window = feed_with(reserve=0.2), Window(5)
    pull_each(feed, "a" * 9, account=account)
    with respond({"/a": window, "/b": window}) as sent:
        advance(30)
        assert len(sent) == 4
        pull_each(feed, "bb", account=account, priority=Priority.HIGHEST)
        advance(1)
        assert paths(sent) == "aaaab"
        advance(100)
    assert (len(sent), window.refusals) == (11, 0)


@each_kind
@pytest.mark.parametrize("is_spent_already", [False, True])
def test_a_spent_limit_that_names_its_resource_holds_only_the_feeds_that_drew_on_it(account, is_spent_already):
    search, window = feed_with(), Window(2, Resource="search")
    core = type(f"Core{next(numbers)}", (Recording,), {"provider": search.provider})
    if is_spent_already:
        window(None), window(None)
    pull_each(search, "aaa", account=account)
    pull_each(core, "bbb", account=account)
    with respond({"/a": window, "/b": Window(100, Resource="core")}) as sent:
        advance(1)
        assert paths(sent) == ("abbb" if is_spent_already else "aabbb")
        advance(130)
    assert (statuses(), window.refusals) == (["succeeded"] * 6, is_spent_already)


@pytest.mark.parametrize("reset", ["soon", "-5", "99999999", "1", "9" * 400])
def test_nonsense_in_a_header_holds_nothing_back_for_long(reset):
    pull_each(Plain, "aa", account=1)
    with respond({"/a": (200, "", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": reset})}) as sent:
        advance(1.1)
    assert len(sent) == 2


@each_kind
def test_observe_sees_every_response_and_may_say_what_is_left(account):
    seen = []

    def observe(self, response):
        seen.append((self.account, response.status))
        self.allowance(remaining=int(response.text), resets_in=30)

    feed = feed_with(observe=observe)
    pull_each(feed, "abc", account=account)
    with respond({"/a": (404, "1"), "/b": "0", "/c": "9"}):
        advance(29)
        assert seen == [(account and "7", 404), (account and "7", 200)]
        advance(2)
    assert len(seen) == 3


@each_kind
def test_a_spent_allowance_is_stored_before_the_handler_can_ask_for_more(account):
    stored = []

    def observe(self, response):
        self.allowance(remaining=int(response.text), resets_in=30, limit=100)

    def on_response(self, response):
        row = (AccountState if account else ProviderState).objects.get()
        stored.append([each.remaining for each in allowances.from_json(row.allowances).values()])
        if len(stored) < 3:
            self.pull(f"/{len(stored)}", cost=40)

    feed = type(f"Paging{next(numbers)}", (feed_with(observe=observe),), {"on_response": on_response})
    feed.pull("/0", cost=40, account=account)
    with respond({"/0": "60", "/1": "20", "/2": "60"}):
        advance(29)
        assert stored == [[], [20]]
        advance(2)
    assert len(stored) == 3


@pytest.mark.parametrize(("everyone", "at_first"), [(False, "ab"), (True, "a")])
@pytest.mark.usefixtures("still_clock")
def test_a_throttle_pauses_its_account_or_everyone(everyone, at_first):
    def observe(self, response):
        if response.text == "wait":
            raise pulling.Throttled(30, everyone=everyone)

    feed = feed_with(observe=observe)
    feed.pull_many([Request("/a", account=1), Request("/b", account=2)])
    with respond(ANY | {"/a": in_turn("wait", "ok")}) as sent:
        advance(29)
        assert (paths(sent), feed.provider.state().paused) == (at_first, everyone)
        assert feed.provider.for_account(1).status == ("open" if everyone else "paused")
        advance(2)
    assert [(pull.status, pull.tries) for pull in Pull.objects.all()] == [("succeeded", 1)] * 2


def test_one_account_that_is_down_does_not_take_the_provider_with_it():
    pull_each(Plain, "a" * 30, account=1)
    with respond(ANY | {"/a": 503}) as sent:
        advance(100)
        assert (len(sent) < 30, Plain.provider.for_account(1).cause) == (True, "HTTP 503 Service Unavailable")
        Plain.pull("/b", account=2)
        drain()
        assert paths(sent)[-1] == "b"
    with respond(ANY):
        advance(60)
    assert statuses() == ["succeeded"] * 31


def test_a_provider_that_is_down_for_many_accounts_is_tested_by_few_requests():
    Plain.pull_many([Request("/a", account=number) for number in range(40)])
    with respond({"/a": 503}) as sent:
        advance(100)
    assert (len(sent) < 30, Plain.provider.state().down) == (True, True)
    with respond(ANY):
        advance(60)
    assert [(pull.status, pull.tries) for pull in Pull.objects.all()] == [("succeeded", 1)] * 40


def test_a_cost_may_be_as_high_as_the_accounts_own_rate():
    feed = feed_with(account_rate="5/h")
    feed.provider.for_account(1).configure(rate="50/h")
    with pytest.raises(ValueError, match="50/h could never allow"):
        feed.pull("/a", account=1, cost=51)
    feed.pull("/a", account=1, cost=50)
    with respond(ANY):
        drain()
    assert statuses() == ["succeeded"]


def test_a_cost_above_the_accounts_own_lower_rate_fails_unsent_and_uses_none_of_it():
    feed = feed_with(account_rate="50/h")
    feed.pull_many([Request(f"/a?{number}", account=1, cost=6) for number in range(8)])
    feed.pull("/b", account=1, cost=5)
    feed.provider.for_account(1).configure(rate="5/h")
    with respond(ANY) as sent:
        drain()
    assert (paths(sent), sorted(statuses())) == ("b", ["failed"] * 8 + ["succeeded"])
    assert "a limit of 5 could never allow" in Pull.objects.filter(status="failed")[0].error


def test_a_providers_outage_holds_no_account_that_has_an_address_of_its_own():
    Plain.provider.for_account("own").configure(base_url="https://own.test")
    Plain.pull_many([Request("/a", account=number) for number in range(20)])
    with respond(ANY | {"/a": 503}) as sent:
        advance(50)
        pull_each(Plain, "b" * 10, account="own")
        advance(1)
        assert (paths(sent).count("b"), paths(sent).count("a") < 25, Plain.provider.state().down) == (10, True, True)
    with respond(ANY):
        advance(60)
    assert statuses() == ["succeeded"] * 30


@pytest.mark.parametrize("headers", [{}, {"X-RateLimit-Remaining": 50, "X-RateLimit-Resource": "core"}])
@pytest.mark.usefixtures("still_clock")
def test_where_limits_name_resources_a_feed_sends_only_a_few_until_it_is_answered(headers):
    search = feed_with()
    core = type(f"Core{next(numbers)}", (Recording,), {"provider": search.provider})
    with respond({"/a": Window(20, Resource="search"), "/b": (200, "", headers)}):
        pull_each(search, "a")
        drain()
        pull_each(core, "b" * 10)
        assert len(claim_from(core)[0].jobs) == 4
        QueuedPull.objects.all().delete()
        pull_each(core, "b")
        drain()
    pull_each(core, "b" * 10)
    assert len(claim_from(core)[0].jobs) == 10


def test_a_throttle_whose_reset_has_just_passed_lasts_a_second():
    pull_each(Plain, "a", account=1)
    with respond({"/a": in_turn((429, "", {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": 0}), "ok")}):
        advance(1.1)
    assert statuses() == ["succeeded"]
