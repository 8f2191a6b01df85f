"""What the workloads share: a clean slate, and the evidence that jobs ran."""

import contextlib
import os
import random
import statistics
import time
from pathlib import Path

import psutil
import requests

from benchmarks.common import FEED_URL, REDIS, SERVERS, SETTINGS, batches, sql, wait_until
from benchmarks.jobs import MARK, MARKS

BULK = 1000


def wipe():
    sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = 'postgres' AND pid <> pg_backend_pid()")
    sql("ALTER DATABASE postgres RESET ALL")
    sql("DROP SCHEMA IF EXISTS public, dbos CASCADE; CREATE SCHEMA public")
    sql("CREATE TABLE bench_row (number int); CREATE TABLE bench_score (number int PRIMARY KEY, events int)")
    REDIS.flushdb()
    os.truncate(SERVERS["nginx_log"], 0)


def load(peer, job, n):
    for batch in batches(range(n), BULK):
        peer.enqueue_many(job, batch)


def take_marks(numbers):
    """Wait for these jobs, check that each ran once, and return the time at which each did."""
    wait_until(lambda: marks_made() >= len(numbers))
    marks = list(MARK.iter_unpack(MARKS.read_bytes()))
    os.truncate(MARKS, 0)
    assert sorted(number for number, _ in marks) == list(numbers), "a job was lost or ran twice"
    return dict(marks)


def marks_made():
    return MARKS.stat().st_size // MARK.size


def cpu_meter(processes):
    """Return a function that gives the CPU time of these workers, and of the databases, for each job since now."""

    def seconds(pids):
        total = 0
        for root in map(psutil.Process, pids):
            for process in (root, *root.children(recursive=True)):
                with contextlib.suppress(psutil.NoSuchProcess):
                    total += sum(process.cpu_times()[:4])  # With that of its children that have ended.
        return total

    groups = {"worker_cpu_us": [process.pid for process in processes], "database_cpu_us": SERVERS["database_pids"]}
    before = {name: seconds(pids) for name, pids in groups.items()}
    return lambda jobs: {name: (seconds(pids) - before[name]) * 1e6 / max(jobs, 1) for name, pids in groups.items()}


def requests_served():
    return int(requests.get(f"{FEED_URL}/status").text.splitlines()[2].split()[2])


def answered():
    """Return the millisecond and the number of each request in nginx's own log, oldest first."""
    lines = (line.split() for line in Path(SERVERS["nginx_log"]).read_text().split("\n")[:-1])
    return sorted((int(moment.replace(".", "")), int(path.rpartition("/")[2])) for moment, path in lines)


def percentiles(name, seconds):
    cuts = statistics.quantiles(seconds, n=100, method="inclusive")
    return {f"{name}_p50_ms": cuts[49] * 1000, f"{name}_p99_ms": cuts[98] * 1000}


def call_at_random(call, numbers):
    """Make calls at random moments; return when each began, and when each returned (its commit)."""
    called, returned = {}, {}
    for number in numbers:
        time.sleep(random.uniform(*SETTINGS.get("gap", (0.005, 0.02))))
        called[number] = time.time()
        call(number)
        returned[number] = time.time()
    return called, returned


def delays(called, returned, started):
    from_call = percentiles("call", [started[number] - moment for number, moment in called.items()])
    return from_call | percentiles("commit", [started[number] - moment for number, moment in returned.items()])


def one_by_one(call, numbers):
    return delays(*call_at_random(call, numbers), take_marks(numbers))
