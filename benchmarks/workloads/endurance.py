"""Long and large runs of Paceline alone: leaks, full tables, pruning, and a transaction that stays open."""

import itertools
import time
from collections import Counter
from functools import partial

from benchmarks.common import SETTINGS, sql, wait_until
from benchmarks.workloads.alone import SETTLE, clusters, read_each
from benchmarks.workloads.measuring import answered, load, one_by_one, take_marks


def soak(paceline, n):
    """Compare a cluster's memory and sockets, once it is warm, with what they are n pulls and actions later."""

    def footprint():
        """Return the medians over a few seconds, since connections come and go with shifts."""
        samples = []
        for _ in range(9):
            time.sleep(0.5)
            memory = list(read_each(processes(), lambda process: process.memory_info().rss))
            sockets = sum(read_each(processes(), lambda process: len(process.net_connections("all"))))
            samples.append((sum(memory) / 1e6, max(memory) / 1e6, sockets))
        return [sorted(column)[4] for column in zip(*samples, strict=True)]

    def run_for(jobs):
        goal = paceline.worked() + jobs
        while (before := paceline.worked()) < goal:
            time.sleep(1)
            wait_until(lambda before=before: paceline.worked() > before)

    paceline.setup()
    paceline.schedule_pulls(range(SETTINGS["pulls"]), every=0.5)
    paceline.tick(SETTINGS["actions"], every=0.5)
    with clusters(paceline) as processes:
        run_for(SETTINGS["warm_up"])
        warm = footprint()
        run_for(n)
        late = footprint()
    return {
        "warm_mb": warm[0],
        "growth_pct": (late[0] / warm[0] - 1) * 100,
        "largest_growth_pct": (late[1] / warm[1] - 1) * 100,
        "warm_sockets": warm[2],
        "late_sockets": late[2],
    }


def scale(paceline, n):
    """Time claims in an empty database, and again among `history` ended rows and n jobs due tomorrow."""

    def measure():
        backlog = range(SETTINGS["backlog"])
        load(paceline, "pull", len(backlog))
        before = paceline.pulled()
        with clusters(paceline):
            moments = take_marks(backlog).values()
            wait_until(lambda: paceline.pulled() == before + len(backlog))
            waits = one_by_one(partial(paceline.enqueue, "noop"), range(200))
            wait_until(paceline.all_executions_ended)
        paceline.forget_clusters()
        return len(backlog) / (max(moments) - min(moments)), waits["call_p50_ms"]

    paceline.setup()
    empty = measure()
    paceline.fill(SETTINGS["history"], n)
    sql("VACUUM ANALYZE")
    sql("CHECKPOINT")
    full = measure()
    return {
        "empty_per_s": empty[0],
        "full_per_s": full[0],
        "empty_start_ms": empty[1],
        "full_start_ms": full[1],
        "slowdown": max(empty[0] / full[0], full[1] / empty[1]),
    }


def pruning(paceline, n):
    """Pull at full speed from a backlog kept near n, with a short history, and watch the database's size."""
    paceline.setup()
    numbers, thirds = itertools.count(), [0, 0, 0]
    with clusters(paceline):
        began = time.monotonic()
        while (third := int((time.monotonic() - began) / SETTINGS["seconds"] * 3)) < 3:
            if paceline.queued() < n:
                paceline.enqueue_many("pull", list(itertools.islice(numbers, n)))
            else:
                time.sleep(0.5)
            thirds[third] = max(thirds[third], sql("SELECT pg_database_size(current_database())").fetchone()[0] / 1e6)
        per_s, rows = paceline.pulled() / (time.monotonic() - began), paceline.history()
    sizes = dict(zip(("first_third_mb", "second_third_mb", "last_third_mb"), thirds, strict=True))
    return {"per_s": per_s, "history_in_seconds": rows / per_s, **sizes}


def held(paceline, n):
    """Pull under a limit while one of the site's transactions stays open, which keeps dead rows from being vacuumed."""
    paceline.setup()
    load(paceline, "pull", n)
    seconds = SETTINGS["seconds"]
    with clusters(paceline):
        time.sleep(SETTLE)
        with paceline.atomic():
            paceline.touch_everything()
            began = time.time()
            time.sleep(seconds)
        assert paceline.queued() > 1, "the backlog ran out"
    counts = Counter(int(moment / 1000 - began) for moment, _ in answered() if moment / 1000 >= began)
    each_second = [counts[second] for second in range(seconds)]
    return {
        "per_s": sum(each_second) / seconds,
        "last_10_per_s": sum(each_second[-10:]) / 10,
        "emptiest_second": min(each_second),
    }
