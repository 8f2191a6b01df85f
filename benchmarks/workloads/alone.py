"""Workloads for Paceline alone, judged by nginx's log and by the operating system."""

import bisect
import contextlib
import itertools
import time
from collections import defaultdict
from pathlib import Path

import psutil
import requests

from benchmarks.common import FEED_URL, SERVERS, SETTINGS, count, sql, wait_until, workers
from benchmarks.jobs import MARK, MARKS
from benchmarks.workloads.measuring import answered, call_at_random, delays, load, take_marks

SETTLE = 3


@contextlib.contextmanager
def clusters(paceline):
    """Start the clusters and wait for them. Yields a function that lists their processes."""
    with workers() as started:
        wait_until(lambda: paceline.clusters_started() == len(started))
        mains = [psutil.Process(process.pid) for process in started]
        yield lambda: [*mains, *(child for main in mains for child in main.children(recursive=True))]


def read_each(processes, read):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            yield read(process)


def fullest_second(moments):
    return max(bisect.bisect_left(moments, moment + 1000) - index for index, moment in enumerate(moments))


def limited(paceline, n):
    """Drain a backlog under a limit of `rate` a second."""
    paceline.setup()
    with clusters(paceline):
        paceline.enqueue_many("pull", range(n))
        take_marks(range(n))
    moments = [moment for moment, _ in answered()]
    assert len(moments) == n, "nginx served another number of requests"
    per_s = (n - 1) / (moments[-1] - moments[0]) * 1000
    return {"per_s": per_s, "of_limit_pct": per_s / SETTINGS["rate"] * 100, "fullest_second": fullest_second(moments)}


def shapes(paceline, n):
    """Drain a backlog from a provider of some other shape, and watch the memory."""
    paceline.setup()
    load(paceline, "pull", n)
    memory = 0
    with clusters(paceline) as processes:
        while MARKS.stat().st_size < n * MARK.size:
            memory = max(memory, *read_each(processes(), lambda process: process.memory_info().rss))
            time.sleep(0.2)
        moments = take_marks(range(n)).values()
        wait_until(lambda: paceline.settled(n))
    return {"per_s": (n - 1) / (max(moments) - min(moments)), "largest_rss_mb": memory / 1e6}


def overtaking(paceline, n):
    """Time HIGHEST pulls from their commit to nginx, while n LOW ones wait under the limit."""
    paceline.setup()
    load(paceline, "pull", n)
    sql("ANALYZE")
    urgent = range(-SETTINGS["samples"], 0)
    with clusters(paceline):
        wait_until(lambda: len(answered()) > SETTINGS["rate"])
        called, returned = call_at_random(paceline.pull_urgently, urgent)
        wait_until(lambda: sum(number < 0 for _, number in answered()) == len(urgent))
        assert paceline.queued() > n / 2, "the backlog ran low"
    return delays(called, returned, {number: moment / 1000 for moment, number in answered()})


def crowding(paceline, n):
    """Watch a HIGHEST feed that is limited to 50 a second, while a LOW one works through n pulls."""
    seconds = SETTINGS["seconds"]
    paceline.setup()
    load(paceline, "pull", n)
    paceline.pull_live(range(-50 * (seconds + 2 * SETTLE), 0))
    memory = 0
    with clusters(paceline) as processes:
        began = time.time() + SETTLE
        while time.time() < began + seconds:
            memory = max(memory, *read_each(processes(), lambda process: process.memory_info().rss))
            time.sleep(0.2)
        assert paceline.queued() > 50 * (seconds + 2 * SETTLE), "the backlog ran low"
    sent = sum(began <= moment / 1000 < began + seconds for moment, _ in answered())
    others = sum(number >= 0 for number, _ in MARK.iter_unpack(MARKS.read_bytes()))
    return {"live_per_s": sent / seconds, "others_per_s": others / (seconds + SETTLE), "largest_rss_mb": memory / 1e6}


def steady(paceline, n):
    """Keep n schedules going, each `every` few seconds, against a provider that takes 200 ms."""
    assert requests.get(f"{FEED_URL}/slow/-1").ok, "nginx lacks its echo module (Debian: libnginx-mod-http-echo)"
    every, seconds = SETTINGS["every"], SETTINGS["seconds"]
    paceline.setup()
    paceline.schedule_pulls(range(n), every)
    paceline.disconnect()
    connections = memory = 0
    with clusters(paceline) as processes:
        time.sleep(SETTLE + every)
        began = time.time()
        while time.time() < began + seconds:
            connections = max(connections, count("pg_stat_activity WHERE backend_type = 'client backend'") - 1)
            memory = max(memory, *read_each(processes(), lambda process: process.memory_info().rss))
            time.sleep(0.5)
    pulls = defaultdict(list)
    for moment, number in answered():
        if began <= moment / 1000 < began + seconds:
            pulls[number].append(moment / 1000)
    gaps = (b - a for number in range(n) for a, b in itertools.pairwise([began, *pulls[number], began + seconds]))
    return {
        "pace_pct": sum(map(len, pulls.values())) / (n * seconds / every) * 100,
        "longest_gap_s": max(gaps),
        "connections": connections,
        "largest_rss_mb": memory / 1e6,
    }


def idle(paceline, n):
    """Watch a cluster that has n schedules stored, none of them due."""
    paceline.setup()
    paceline.store_idle_schedules(n)
    sql("ANALYZE")
    sql("ALTER DATABASE postgres SET log_statement = 'all'")
    with clusters(paceline) as processes:
        return watch_idle(processes)


def watch_idle(processes):
    def cpu_seconds(of):
        return sum(read_each(of, lambda process: sum(process.cpu_times()[:4])))

    def statements():
        log = Path(SERVERS["postgresql_log"]).read_bytes()
        return log.count(b"LOG:  statement: ") + log.count(b"LOG:  execute ")

    time.sleep(SETTINGS.get("settle", SETTLE))
    sessions = sql("SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'")
    sessions = list(read_each([pid for (pid,) in sessions], psutil.Process))
    seconds, cpu, servers_cpu, queries = (
        SETTINGS["seconds"],
        cpu_seconds(processes()),
        cpu_seconds(sessions),
        statements(),
    )
    time.sleep(seconds)
    return {
        "cpu_pct": (cpu_seconds(processes()) - cpu) / seconds * 100,
        "database_cpu_pct": max(cpu_seconds(sessions) - servers_cpu, 0) / seconds * 100,
        "queries_a_second": (statements() - queries) / seconds,
        "memory_mb": sum(read_each(processes(), lambda process: process.memory_full_info().pss)) / 1e6,
    }
