"""One fault run, once Django is set up."""

import json
import threading
import time
from collections import Counter
from contextlib import suppress
from random import Random

import psutil
from django.core.management import call_command

from scheduled_actions.models import Job
from tests.chaos import account_checker, checker, plan, recovery
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet
from tests.chaos.injection import drains_to, inject
from tests.chaos.orders import SLOT, Orders
from tests.chaos.persistence import persist
from tests.chaos.site.customers import ACCOUNT_RATE, HAS_ACCOUNTS
from tests.chaos.site.feeds import RATE
from tests.chaos.site.models import Account, Entry
from tests.chaos.workloads import HAS_BATCHED_HANDLERS
from tests.support.cluster import comes_true, is_alive


def run(options, folder, provider, server, proxy, disk):
    """Print what happened, and return the breaches."""
    call_command("migrate", run_syncdb=True, verbosity=0)
    orders = Orders(Random(options.seed), provider)
    fleet = Fleet(folder, proxy, unfenced=options.unfenced)
    faults = Faults(Random(options.seed), fleet, orders, provider, server, disk)
    kinds = _choose_faults(options, server, disk)
    began, is_over = time.monotonic(), threading.Event()
    if server:
        threading.Thread(target=faults.keep_the_server_up, args=[is_over], daemon=True).start()
    if HAS_ACCOUNTS:
        threading.Thread(target=orders.accounts.keep_reconnecting, args=[is_over], daemon=True).start()
    try:
        for cluster in fleet.seats:
            cluster.wait_until_up()
        breaches = [] if options.unfenced else list(_time_recoveries(faults, orders, provider, options))
        injected = inject(kinds, faults, orders, options, deadline=began + options.minutes * 60)
        breaches += _calm_down(faults, orders, provider)
        print(f"{injected.total():,} faults in {time.monotonic() - began:.0f} s: {_listed(injected)}")
        if injected.total() < options.faults:
            breaches.append(("stalled or ran out of time", "run", injected.total()))
        breaches += [("ended by itself", "cluster", c.pid) for c in fleet.seats if c.process.poll() is not None]
    finally:
        is_over.set()
        fleet.kill()
        for process in faults.stopping:
            with suppress(psutil.NoSuchProcess):
                process.kill()
    print(f"Error lines in the logs: {_listed(fleet.errors())}")
    persist(orders.close_the_books)
    return breaches + _check(provider.arrivals, faults, folder)


def _choose_faults(options, server, disk):
    if options.unfenced:  # Fencing is put to the test only by a worker that outlives its claim, so no fault kills.
        return ["suspend_cluster"] * options.faults
    weights = dict(plan.ANYWHERE)
    no_disk = None if disk.is_mounted else "this user may not mount a tmpfs"
    if options.database == "mariadb":
        no_disk = "a full disk can corrupt MariaDB's indexes, and nobody here repairs them"
    for more, is_possible, why_not in [
        (plan.WITH_A_SERVER, server, "SQLite has no server"),
        (plan.WITH_ACCOUNTS, HAS_ACCOUNTS, "these apps have no accounts"),
        (plan.WITH_BATCHED_HANDLERS, HAS_BATCHED_HANDLERS, "these apps have no batched handlers"),
        (plan.WITH_A_DISK, not no_disk, no_disk),
    ]:
        if is_possible:
            weights |= more
        else:
            print(f"Left out, since {why_not}:", ", ".join(more).replace("_", " "))
    return plan.deal(Random(options.seed), weights, options.faults)


def _time_recoveries(faults, orders, provider, options):
    for victim, seconds in recovery.measure(faults, orders, provider, rounds=1 + options.faults // 250).items():
        print(f"A killed {victim}'s work ran again after {min(seconds):.2f} to {max(seconds):.2f} s")
        if max(seconds) > recovery.LIMITS[victim]:
            yield "recovered too slowly", victim, round(max(seconds), 2)


def _calm_down(faults, orders, provider):
    calm_at = time.time()
    for kind in ("tick", "slot"):
        if not comes_true(lambda kind=kind: any(a.kind == kind and a.at > calm_at for a in provider.arrivals[-999:])):
            yield "no longer fires", kind, 0
    orders.stop_the_clocks()
    for workload in orders.workloads:
        workload.settle()
    if not drains_to(0, Job.objects.all()):
        print("Still queued:", *Job.objects.values("lane", "state", "cluster", "ref", "crashes")[:10], sep="\n  ")
    if not comes_true(lambda: not any(process.is_running() and is_alive(process.pid) for process in faults.stopping)):
        yield "never stopped", "cluster", 0


def _check(arrivals, faults, folder):
    entries = list(Entry.objects.values_list("kind", "number", "what"))
    asked = Counter(kind for kind, _, what in entries if what == "asked" or kind == "slot")
    print(f"{asked.total():,} jobs: {_listed(asked)}")
    print("Failed, and said so:", _listed(Counter(kind for kind, _, what in entries if what.startswith("failed"))))
    fullest = checker.fullest_second(arrivals, faults.suspensions)
    print(f"The fullest second at {RATE}/s held {checker.fullest_second(arrivals)}; {fullest} without suspended writes")
    strides = checker.longest_starvation(arrivals)
    print(f"The HIGHEST feed waited for at most {strides} strides of a heavy handler; {checker.MOST_STRIDES} may pass")
    evidence = {"entries": entries, "arrivals": arrivals, "harm": faults.harm, "billed": faults.orders.accounts.billed}
    (folder / "evidence.json").write_text(json.dumps(evidence, default=list))
    workloads = faults.orders.workloads
    return [
        *checker.check_work(entries, arrivals, faults.harm, [kind for each in workloads for kind in each.kinds]),
        *[breach for each in workloads for breach in each.check(entries, arrivals, faults.harm)],
        *[("starved", "live", strides)] * (strides > checker.MOST_STRIDES),
        *checker.check_slots(entries, SLOT),
        *checker.check_balances(entries, Account.objects.values_list("balance", flat=True)),
        *[("went over the limit", "metered", fullest)] * (fullest > RATE),
        *_check_accounts(entries, arrivals, faults),
    ]


def _check_accounts(entries, arrivals, faults):
    accounts = faults.orders.accounts
    logins = sum((each.kind, each.what) == ("login", "begin") for each in arrivals)
    statuses = Counter(f"HTTP {each.status}" if each.status else "unanswered" for each in arrivals if each.token)
    print(f"Accounts: {logins:,} logins, {accounts.reconnections.total()} reconnections; {_listed(statuses)}")
    fullest = account_checker.fullest_seconds(arrivals, accounts.billed, faults.suspensions)
    print(f"The fullest second of an account at {ACCOUNT_RATE}/s cost {max(fullest.values(), default=0)}")
    yield from [("went over the limit", "account", pair) for pair in fullest.items() if pair[1] > ACCOUNT_RATE]
    yield from account_checker.check_separation(entries, arrivals, accounts.billed)
    yield from account_checker.check_logins(arrivals, faults.harm)


def _listed(counts):
    return ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in counts.most_common()) or "none"
