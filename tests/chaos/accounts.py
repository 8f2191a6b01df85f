"""The site's customers: the work that is asked for their accounts, and the faults that hit one account."""

import threading
import time
from collections import Counter, defaultdict

from django.apps import apps
from django.db import transaction

from pulling import Request
from tests.chaos.account_checker import Order
from tests.chaos.fleet import HANDLER_TIMEOUT
from tests.chaos.persistence import persist
from tests.chaos.site.customers import ACCOUNT_RATE, Billed, Customers, Shared
from tests.chaos.site.models import Entry, Grant
from tests.support.cluster import comes_true

STAYING = ["1", "10", "a", "A"]  # Keys that a careless comparison would confuse.
LEAVING = "1#0"  # Is removed again and again.
MIX = {"billed": 50, "shared": 8}


class AccountOrders:
    def __init__(self, random, grants):
        self.random, self.grants = random, grants
        self.billed = {}  # The `Order` of each number.
        self.removals, self.reconnections = Counter(), Counter()
        self._last_shared = []
        for account in (*STAYING, LEAVING):
            Grant.keep(account, grants.consent(account))

    def ask(self, numbered, account=None):
        """Ask, in the caller's transaction, for those of these (kind, number) that are the work of accounts."""
        billed, shared = [], []
        for kind, number in numbered:
            if kind == "billed":
                owner, cost = account or self.random.choice(STAYING), self.random.choice([1, 1, 2, 5])
                self.billed[number] = Order(owner, cost, self.removals[owner])
                billed.append(Request(f"/billed/{number}/get", account=owner, cost=cost))
            elif kind == "shared":
                shared += [(each, owner) for each in (*self._last_shared, number) for owner in STAYING]
                self._last_shared = [number]
        if billed:
            Billed.pull_many(billed)
        if shared:
            Entry.objects.bulk_create(Entry(kind="shared", number=n, what=f"asked for {owner}") for n, owner in shared)
            Shared.pull_many([Request(f"/shared/{number}/get", account=owner) for number, owner in shared * 2])

    def remove(self, account):
        """Remove an account, and write down which of its pulls had not ended by then."""
        persist(Customers.for_account(account).remove)
        life = self.removals[account]
        numbers = [n for n, order in list(self.billed.items()) if (order.account, order.life) == (account, life)]
        self.removals[account] += 1

        def write_down():
            book = Entry.objects.filter(kind="billed", number__in=numbers)
            waiting = set(numbers) - set(book.exclude(what="asked").values_list("number", flat=True))
            asked = book.filter(number__in=waiting).values_list("number", flat=True)
            Entry.objects.bulk_create([Entry(kind="billed", number=number, what="removed") for number in asked])

        persist(transaction.atomic(write_down))

    def keep_reconnecting(self, until):
        """Do as customers would whose grants were revoked, or whose new refresh tokens died with a worker."""
        disabled = apps.get_model("pulling.AccountState").objects.filter(enabled=False)
        while not until.wait(0.5):
            for account in persist(lambda: list(disabled.values_list("key", flat=True))):
                persist(lambda account=account: Grant.keep(account, self.grants.consent(account)))
                persist(Customers.for_account(account).enable)
                self.reconnections[account] += 1


class AccountFaults:
    """Each also asks for more than the account's limit allows in a second, which puts that limit to the test."""

    def __init__(self, random, orders, provider):
        self.random, self.orders, self.provider = random, orders, provider
        self._account_turn = defaultdict(threading.Lock)

    def account_throttled(self):
        return self._trouble_an_account(self.random.choice([429, 403, "spent"]), 0.2)

    def account_down(self):
        return self._trouble_an_account(self.random.choice([503, "hang up"]), 1.5)

    def account_slow(self):
        return self._trouble_an_account("stall", 2)

    def account_login_hangs(self):
        """Keep a login waiting past its timeout, while slow pulls keep its worker from ending."""
        account = self.random.choice(STAYING)
        with self._account_turn[account], self.provider.misbehaving("stall", [("login", account)]):
            persist(Customers.for_account(account).forget_credentials)
            if has_begun := self._keep_busy(account, until="refresh"):
                time.sleep(HANDLER_TIMEOUT / 2 - 0.7)
                for _ in range(6):
                    self.orders.place(["written"], what="slow")
                time.sleep(2.5)
        return has_begun

    def account_revoked(self):
        account, reconnections = self.random.choice(STAYING), self.orders.accounts.reconnections
        with self._account_turn[account]:
            before = reconnections[account]
            self._keep_busy(account)
            self.provider.grants.revoke(account)
            self.orders.place(["billed"], account=account)
            return comes_true(lambda: reconnections[account] > before, 20)

    def account_removed(self):
        with self._account_turn[LEAVING]:
            was_busy = self._keep_busy(LEAVING)
            self.orders.accounts.remove(LEAVING)
            self.orders.place(["billed"] * 3, account=LEAVING)
        return was_busy

    def _trouble_an_account(self, mood, seconds):
        account = self.random.choice(STAYING)
        with self._account_turn[account], self.provider.misbehaving(mood, [("pulls", account)]):
            if was_busy := self._keep_busy(account):
                time.sleep(seconds)
        return was_busy

    def _keep_busy(self, account, until="get"):
        """Return a true value once such a request of the account's has arrived."""
        start, arrivals = len(self.provider.arrivals), self.provider.arrivals
        self.orders.place(["billed"] * ACCOUNT_RATE, account=account)
        return comes_true(lambda: any((each.account, each.what) == (account, until) for each in arrivals[start:]), 20)
