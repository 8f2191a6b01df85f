"""One fault run, once Django is set up."""

import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil
from django.core.management import call_command

from scheduled_actions.models import Job
from tests.chaos import checker, recovery
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.orders import SLOT, Orders, persist
from tests.chaos.site.feeds import RATE
from tests.chaos.site.models import Account, Entry
from tests.support.cluster import is_alive, wait_for

BACKLOG = 600
PATIENCE = 60  # For the queue to move at all.


def run(options, folder, provider, server, proxy):
    """Print what happened, and return the breaches."""
    call_command("migrate", run_syncdb=True, verbosity=0)
    orders = Orders(Random(options.seed))
    fleet = Fleet(folder, proxy, unfenced=options.unfenced)
    faults = Faults(Random(options.seed), fleet, orders, provider, server)
    began = time.monotonic()
    try:
        for cluster in fleet.seats:
            cluster.wait_until_up()
        breaches = [] if options.unfenced else list(_time_recoveries(fleet, orders, provider, options))
        injected = _inject(faults, orders, options, deadline=began + options.minutes * 60)
        breaches += _calm_down(faults, orders, provider)
        print(f"{injected.total():,} faults in {time.monotonic() - began:.0f} s: {_listed(injected)}")
        if injected.total() < options.faults:
            breaches.append(("stalled or ran out of time", "run", injected.total()))
        breaches += [("ended by itself", "cluster", c.pid) for c in fleet.seats if c.process.poll() is not None]
    finally:
        faults.wait_until_over()
        fleet.kill()
        for process in faults.stopping:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    print(f"Error lines in the logs: {_listed(fleet.errors())}")
    persist(orders.close_the_books)
    return breaches + _check(provider.arrivals, faults.suspensions)


def _time_recoveries(fleet, orders, provider, options):
    for victim, seconds in recovery.measure(fleet, orders, provider, rounds=1 + options.faults // 250).items():
        print(f"A killed {victim}'s work ran again after {min(seconds):.2f} to {max(seconds):.2f} s")
        if max(seconds) > recovery.LIMITS[victim]:
            yield "recovered too slowly", victim, round(max(seconds), 2)


def _inject(faults, orders, options, deadline):
    # Fencing is put to the test only by a worker that outlives its claim, so without it no fault kills.
    injected, kinds = (
        Counter(),
        ["suspend_cluster"] * options.faults if options.unfenced else faults.deal(options.faults),
    )
    for kind in kinds:
        if time.monotonic() > deadline or not _drains_to(BACKLOG):
            break
        orders.place_a_mix(-(-options.jobs // options.faults))
        time.sleep(faults.random.uniform(0, 0.15))
        hit = False
        with suppress(psutil.NoSuchProcess):
            hit = getattr(faults, kind)()
        if hit:
            injected[kind] += 1
        else:
            kinds.append(kind)
        if options.unfenced:
            faults.wait_until_over()
    return injected


def _calm_down(faults, orders, provider):
    faults.wait_until_over()
    calm_at = time.time()
    for kind in ("tick", "slot"):
        if not _comes_true(lambda kind=kind: any(a.kind == kind and a.at > calm_at for a in provider.arrivals[-999:])):
            yield "no longer fires", kind, 0
    orders.stop_the_clocks()
    if not _drains_to(0):
        print("Still queued:", *Job.objects.values("lane", "state", "cluster", "ref", "crashes")[:10], sep="\n  ")
    if not _comes_true(lambda: not any(process.is_running() and is_alive(process.pid) for process in faults.stopping)):
        yield "never stopped", "cluster", 0


def _drains_to(size):
    """Wait for the queue to shrink. Give up when it has stopped doing so."""
    least, since = float("inf"), time.monotonic()
    while (queued := persist(Job.objects.count)) > size:
        if queued < least:
            least, since = queued, time.monotonic()
        if time.monotonic() - since > PATIENCE:
            return False
        time.sleep(0.05)
    return True


def _comes_true(fact):
    with suppress(AssertionError):
        return wait_for(fact, PATIENCE)


def _check(arrivals, suspensions):
    entries = list(Entry.objects.values_list("kind", "number", "what"))
    asked = Counter(kind for kind, _, what in entries if what == "asked" or kind == "slot")
    print(f"{asked.total():,} jobs: {_listed(asked)}")
    print("Failed, and said so:", _listed(Counter(kind for kind, _, what in entries if what.startswith("failed"))))
    fullest = checker.fullest_second(arrivals, suspensions)
    print(f"The fullest second at {RATE}/s held {checker.fullest_second(arrivals)}; {fullest} without suspended writes")
    return [
        *checker.check_work(entries, arrivals),
        *checker.check_slots(entries, SLOT),
        *checker.check_balances(entries, Account.objects.values_list("balance", flat=True)),
        *[("went over the limit", "metered", fullest)] * (fullest > RATE),
    ]


def _listed(counts):
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.most_common()) or "none"
