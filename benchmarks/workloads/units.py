"""The cycle of a workflow: start, wait, event, resume."""

import contextlib
import time

from benchmarks.common import SETTINGS, count, wait_until, workers
from benchmarks.workloads.measuring import one_by_one, take_marks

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
            began = time.time()
            cycle(range(n), WARM_UP + n)
            seconds = time.time() - began
            assert count("bench_row") == count("(SELECT DISTINCT number FROM bench_row) AS once") == WARM_UP + n
            idle = range(n, n + SETTINGS.get("samples", 150))
            peer.start(idle, processes)
            take_marks(idle)
            time.sleep(1)
            return {"per_s": n / seconds, "seconds": seconds} | one_by_one(lambda number: peer.send([number]), idle)
