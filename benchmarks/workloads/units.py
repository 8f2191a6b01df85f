"""The cycle of a workflow: start, wait, event, resume."""

import contextlib
import statistics
import time

from benchmarks.common import SETTINGS, count, wait_until, workers
from benchmarks.workloads.measuring import call_at_random, cpu_meter, delays, one_by_one, take_marks

WARM_UP = 50


def workflows(peer, n):
    """A unit marks once as it reaches its wait and once as it resumes, so no event is sent before its wait."""

    def cycle(numbers, total):
        peer.start(numbers, processes)
        take_marks(numbers)
        peer.send(numbers)
        take_marks(numbers)
        wait_until(lambda: count("bench_row") >= total and peer.settled(total))

    with getattr(peer, "server", contextlib.nullcontext)():
        peer.setup()
        with workers() as processes:
            cycle(range(-WARM_UP, 0), WARM_UP)
            cpu_for_each, began = cpu_meter(processes), time.time()
            cycle(range(n), WARM_UP + n)
            seconds = time.time() - began
            figures = {"per_s": n / seconds, "seconds": seconds} | cpu_for_each(n)
            assert count("bench_row") == count("(SELECT DISTINCT number FROM bench_row) AS once") == WARM_UP + n
            idle = range(n, n + SETTINGS.get("samples", 150))
            peer.start(idle, processes)
            take_marks(idle)
            time.sleep(1)
            return figures | one_by_one(lambda number: peer.send([number]), idle)


def crowded(paceline, n):
    """Time `trigger`, to its return and to the resumed step, with no other unit paused and then with `n`."""
    samples = SETTINGS["samples"]

    def time_triggers(numbers):
        paceline.start(numbers, processes)
        take_marks(numbers)
        time.sleep(1)
        called, returned = call_at_random(lambda number: paceline.send([number]), numbers)
        call = statistics.median(returned[number] - called[number] for number in numbers) * 1000
        return call, delays(called, returned, take_marks(numbers))["call_p50_ms"]

    paceline.setup()
    with workers() as processes:
        time_triggers(range(-WARM_UP, 0))
        call, resume = time_triggers(range(samples))
        paceline.start([2 * samples], processes)
        take_marks([2 * samples])
        wait_until(lambda: count("workflows_wait") == 1)
        paceline.store_paused(n)
        crowded_call, crowded_resume = time_triggers(range(samples, 2 * samples))
    alone = {"trigger_ms": call, "resume_ms": resume}
    return alone | {"crowded_trigger_ms": crowded_call, "crowded_resume_ms": crowded_resume}
