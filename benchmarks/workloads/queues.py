"""Backlogs, single jobs and schedules."""

import contextlib
import functools
import statistics
import time
from datetime import UTC, datetime

from benchmarks.common import SETTINGS, count, sql, wait_until, workers
from benchmarks.workloads.measuring import cpu_meter, load, marks_made, one_by_one, requests_served, take_marks

JOB = SETTINGS.get("job", "noop")


def drain(peer, job, n):
    """Time a backlog from its first job to its last stored outcome, which leaves out the workers' start-up."""
    peer.setup()
    load(peer, job, n)
    sql("ANALYZE")
    sql("CHECKPOINT")
    with workers() as processes:
        wait_until(marks_made)
        cpu_for_each, left = cpu_meter(processes), n - marks_made()
        first = min(take_marks(range(n)).values())
        wait_until(lambda: peer.settled(n))
        seconds = time.time() - first
        return {"per_s": n / seconds, "seconds": seconds} | cpu_for_each(left)


def pulls(peer, n):
    before = requests_served()
    figures = drain(peer, "pull", n)
    assert requests_served() - before - 1 == n, "nginx served another number of requests"
    return figures


def updates(peer, n):
    sql("INSERT INTO bench_score SELECT generate_series(0, %s::int - 1), 0", n)
    figures = pulls(peer, n)
    assert count("bench_score WHERE events > 0") == n, "a row was not updated"
    return figures


def noop(peer, n):
    return drain(peer, "noop", n)


def latency(peer, n):
    peer.setup()
    with workers():
        one_by_one(functools.partial(peer.enqueue, JOB), range(-40, 0))
        time.sleep(0.5)
        return one_by_one(functools.partial(peer.enqueue, JOB), range(n))


def enqueue(peer, n):
    peer.setup()
    peer.enqueue(JOB, -1)
    began = time.time()
    for number in range(-1 - n, -1):  # None is a twin of one in the bulk.
        peer.enqueue(JOB, number)
    halfway, in_bulk = time.time(), SETTINGS.get("n_bulk", n)
    load(peer, JOB, in_bulk)
    ended = time.time()
    assert peer.queued() == 1 + n + in_bulk, "the queue holds another number of jobs"
    return {"single_per_s": n / (halfway - began), "bulk_per_s": in_bulk / (ended - halfway)}


def cron(peer, n):
    """Store n hourly schedules that fall due together, `lead` seconds after the peer's processes are started."""
    peer.setup()
    due = int(time.time()) + SETTINGS.get("load", 2) + SETTINGS["lead"]
    peer.schedule(range(n), datetime.fromtimestamp(due, UTC))
    spare = due - SETTINGS["lead"] - time.time()
    assert spare > 0, "storing the schedules took longer than the setting `load` allows"
    time.sleep(spare)
    clock = workers("clock", 1) if hasattr(peer, "clock") else contextlib.nullcontext()
    with workers(), clock:
        late = [(started - due) * 1000 for started in take_marks(range(n)).values()]
    return {"first_ms": min(late), "p50_ms": statistics.median(late), "max_ms": max(late)}
