"""Many accounts of one provider: their speed, what those that wait cost, and what a troubled one does to another."""

import time

from benchmarks.common import SETTINGS, count, sql, wait_until
from benchmarks.workloads.alone import SETTLE, clusters, shapes, watch_idle
from benchmarks.workloads.measuring import answered, call_at_random, delays

accounts = shapes


def waiting_accounts(paceline, n):
    """Watch a cluster that has n idle accounts, n paused ones with a pull each, and n pulls for a disabled one."""
    paceline.setup()
    paceline.store_waiting_accounts(n)
    sql("ANALYZE")
    sql("ALTER DATABASE postgres SET log_statement = 'all'")
    with clusters(paceline) as processes:
        began = time.time()
        wait_until(lambda: not count("scheduled_actions_job WHERE state = 1"))
        return {"parking_s": time.time() - began} | watch_idle(processes)


def neighbours(paceline, n):
    """Time pulls of new accounts from their commit to nginx, while one account has n pulls and some trouble."""
    paceline.setup()
    paceline.pull_for("troubled", SETTINGS["trouble"], range(n))
    sql("ANALYZE")
    others = range(-SETTINGS["samples"], 0)
    with clusters(paceline):
        time.sleep(SETTLE)
        called, returned = call_at_random(lambda number: paceline.pull_for(number, "/logged/", [number]), others)
        wait_until(lambda: len(answered()) == len(others))
        assert paceline.queued() > n / 10, "the backlog ran low"
    arrived = {number: moment / 1000 for moment, number in answered()}
    return delays(called, returned, arrived) | {"longest_ms": max(arrived[n] - returned[n] for n in others) * 1000}
