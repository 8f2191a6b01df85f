"""The site's callers: they ask for work, and write that down in the same transaction."""

import itertools
from collections import defaultdict
from contextlib import contextmanager, suppress

from django.db import Error, transaction

import workflows
from pulling import Feed, Poll, Request, Retry
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution
from tests.chaos import accounts, workloads
from tests.chaos.checker import POSTS
from tests.chaos.persistence import persist
from tests.chaos.site import feeds
from tests.chaos.site.actions import Heard, chime, errand, slot_number
from tests.chaos.site.customers import HAS_ACCOUNTS
from tests.chaos.site.models import Account, Entry
from tests.chaos.site.workflows import Relay
from workflows.models import WorkUnit

MIX = {"light": 400, "written": 380, "metered": 50, "post": 20, "action": 25, "retried": 25, "poll": 20, "unit": 20}
MIX |= accounts.MIX if HAS_ACCOUNTS else {}
# A kind of pull has the feed of its name, or else `Written`.
FEEDS = {name.lower(): feed for name, feed in vars(feeds).items() if isinstance(feed, type) and issubclass(feed, Feed)}
SLOT = 0.5
BURST_EVERY = 100


class Orders:
    def __init__(self, random, provider):
        self.random, self.accounts = random, accounts.AccountOrders(random, provider.grants)
        self.workloads = workloads.make(random, self, provider)
        self._numbers, self._mixes = itertools.count(1), itertools.count()
        Account.objects.bulk_create([Account(pk=1), Account(pk=2)])
        register = ActionInstance.objects.register
        options = {"action": errand, "concurrency": "allow"}
        self._instances = {
            "action": register(name="action", **options),
            "retried": register(name="retried", listener=Heard, retry=Retry(times=20, delay=0), **options),
        }
        every_slot = IntervalTrigger(SLOT, catch_up=1000)
        self._chime = register(name="chime", action=chime, concurrency="allow", trigger=every_slot)
        self._schedule = feeds.Light.schedule("tick", "/tick/0/get", every=SLOT)

    def place_a_mix(self, count):
        kinds = self.random.choices(list(MIX), list(MIX.values()), k=count + 5)
        burst = next(self._mixes) % BURST_EVERY == 0  # The limit is put to the test only while pulls wait for it.
        self.place(kinds[5:] + ["metered"] * 3 * feeds.RATE * burst)
        with suppress(Error), transaction.atomic():
            self._ask(kinds[:5])
            transaction.set_rollback(True)
        for workload in self.workloads:
            workload.ask()

    def place(self, kinds, **options):
        """Return the last number given out. A commit that was cut off may have happened, so none is used again."""
        return persist(transaction.atomic(lambda: self._ask(kinds, **options)))

    def _ask(self, kinds, *, what="get", seconds=0, priority=None, account=None, feed=None):
        numbered = [(kind, next(self._numbers)) for kind in kinds]
        Entry.objects.bulk_create(Entry(kind=kind, number=number, what="asked") for kind, number in numbered)
        requests = defaultdict(list)
        for kind, number in numbered:
            if kind in self._instances:
                self._instances[kind].execute({"kind": kind, "number": number, "seconds": seconds})
            elif kind == "poll":
                self._poll(number)
            elif kind == "unit":
                workflows.start(Relay(number))
                workflows.trigger("go", key=number)  # It races with the unit's first pause.
            elif kind not in accounts.MIX:
                method = "POST" if kind in POSTS else "GET"
                request = Request(f"/{kind}/{number}/{what}", method=method, priority=priority)
                requests[feed or FEEDS.get(kind, feeds.Written)].append(request)
        for own_feed, batch in requests.items():
            own_feed.pull_many(batch)
        self.accounts.ask(numbered, account)
        return numbered[-1][1]

    @staticmethod
    def _poll(number):
        poll = Poll(feeds.look, number=number) if number % 2 else Poll(feeds.Light.request(f"/poll/{number}/get"))
        poll = poll.until_true(feeds.is_ready).static_delay(0.05)
        poll.then(feeds.keep, number=number).on_failure(feeds.alert, number=number).execute()

    @staticmethod
    @contextmanager
    def live_feed():
        schedule = persist(lambda: feeds.Live.schedule("live", "/live/0/get", every=0.2))
        yield
        persist(schedule.cancel)

    def stop_the_clocks(self):
        persist(self._chime.disable)
        persist(self._schedule.cancel)

    @staticmethod
    def close_the_books():
        """Write down how each execution ended and which units failed, as their caller would see it."""
        entries = []
        for execution in Execution.objects.exclude(instance=None).iterator():
            kind = execution.parameters.get("kind", "slot")
            number = execution.parameters.get("number") or slot_number(execution.scheduled_for)
            if execution.status == "completed":
                stale = execution.result != execution.attempt
                entries.append(Entry(kind=kind, number=number, what="stale" if stale else "done"))
            elif execution.status not in Execution.LIVE:
                entries.append(Entry(kind=kind, number=number, what=f"failed: {execution.error}"[:200]))
        for unit in WorkUnit.objects.filter(status="failed"):
            entries.append(Entry(kind="unit", number=unit.work.number, what=f"failed: {unit.error}"[:200]))
        Entry.objects.bulk_create(entries, batch_size=1000)
