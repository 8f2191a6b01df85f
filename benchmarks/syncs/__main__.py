"""Time a sync beside its peers: a fresh load, and another with one record in twenty changed."""

import argparse
import contextlib
import os
import statistics
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from django.db import connection, transaction

from benchmarks.syncs.provider import Api
from benchmarks.throwaway import DATABASES, cluster, database


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks.syncs", description=__doc__)
    parser.add_argument("database", choices=DATABASES)
    parser.add_argument("records", type=int, nargs="?", default=200_000)
    parser.add_argument("--accounts", type=int, default=100)
    parser.add_argument("--per-page", type=int, default=100)
    parser.add_argument("--more-fields", type=int, default=0, help="text fields, beyond the twelve")
    parser.add_argument("--distance", type=int, default=0, metavar="MS", help="added to each trip; it needs uvloop")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--dlt", metavar="PYTHON", help="a Python that has dlt[postgres], pyarrow and orjson")
    parser.add_argument("--alone", action="store_true", help="leave out bulk_create")
    parser.add_argument("--removal", action="store_true", help="time one run alone, with one record in twenty gone")
    return parser.parse_args()


class Load(NamedTuple):
    seconds: float
    rows: int
    changed: int
    cpu: float  # In seconds.
    servers_cpu: float
    largest: int = 0  # The bytes of the largest process.


def cpu_of(process):
    """Return the seconds that a process and all its children have used, with those that have ended."""
    seconds = 0
    for each in [process, *process.children(recursive=True)] if process else ():
        with contextlib.suppress(psutil.NoSuchProcess):
            seconds += sum(each.cpu_times()[:4])
    return seconds


def load(start, api, version, process, server):
    """Time the calls, and all that follows until no work is left."""
    from benchmarks.syncs.models import Order
    from scheduled_actions.engine import Job

    largest, workers, before = 0, process.children(recursive=True), (cpu_of(process), cpu_of(server))
    began = time.monotonic()
    with transaction.atomic():
        for account in range(api.accounts):
            start(account, version)
    while Job.objects.filter(code__startswith="benchmarks.").exists():
        with contextlib.suppress(psutil.NoSuchProcess):
            largest = max(largest, *(each.memory_info().rss for each in workers if api.drops), 0)
        time.sleep(0.05)
    took, cpu = time.monotonic() - began, (cpu_of(process) - before[0], cpu_of(server) - before[1])
    return Load(took, Order.objects.count(), Order.objects.filter(version=2).count(), *cpu, largest)


def ours(start, api, folder, server):
    from benchmarks.syncs.models import Order

    with connection.schema_editor() as editor:
        editor.delete_model(Order)
    with connection.schema_editor() as editor:
        editor.create_model(Order)
    with cluster(folder) as process:
        return [load(start, api, version, process, server) for version in (1, 2)]


def by_dlt(python, api, server):
    command = [python, "-uP", Path(__file__).with_name("dlt_peer.py"), api.url, str(api.accounts)]
    loads, before = [], cpu_of(server)
    with subprocess.Popen(command, text=True, stdout=subprocess.PIPE) as process:
        for line in process.stdout:
            loads.append(Load(*map(float, line.split()), (after := cpu_of(server)) - before))
            before = after
    return loads


def compare(options, api, folder, server):
    from benchmarks.syncs.feeds import Orders, OrdersByHand

    setting = api, folder, server
    peers = {"sync": lambda: ours(lambda account, v: Orders.run(account=account, version=v), *setting)}
    if not (api.drops or options.alone):
        peers["bulk_create"] = lambda: ours(lambda n, v: OrdersByHand.pull(f"/{v}/{n}/0", account=n), *setting)
    if options.dlt and not api.drops:
        peers["dlt"] = lambda: by_dlt(options.dlt, api, server)
    records, twentieth = api.accounts * api.each, api.accounts * (api.each // 20)
    results = {name: [] for name in peers}
    for _ in range(options.rounds):
        for name, measure in peers.items():
            fresh, again = loads = measure()
            assert (fresh[1:3], again[1:3]) == ((records, 0), (records - api.drops * twentieth, twentieth)), loads
            results[name].append(loads)
    print(f"{records:,} records; medians of {options.rounds}")
    for name, rounds in results.items():
        for title, loads in zip(("fresh", "again"), zip(*rounds, strict=True), strict=True):
            median, largest = Load(*map(statistics.median, zip(*loads, strict=True))), max(e.largest for e in loads)
            speed = f"{median.seconds:7.2f} s, {records / median.seconds:8,.0f} a second"
            memory = f", largest process {largest / 1e6:.0f} MB" if largest else ""
            print(f"{name:<12}{title}: {speed}; CPU {median.cpu:.2f} s, server's {median.servers_cpu:.2f} s{memory}")


def main():
    options = parse()
    accounts = 1 if options.removal else options.accounts
    each = options.records // accounts // 20 * 20
    os.environ.update(BENCH_MISSING="delete" if options.removal else "keep", BENCH_FIELDS=str(options.more_fields))
    with contextlib.ExitStack() as stack:
        api = stack.enter_context(Api(accounts, each, options.per_page, drops=options.removal))
        os.environ["BENCH_URL"] = api.url
        folder, server = stack.enter_context(database(options.database, "benchmarks.syncs.settings", options.distance))
        compare(options, api, folder, server and psutil.Process(server.process.pid))


if __name__ == "__main__":
    main()
