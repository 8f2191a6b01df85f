"""Time the same number of tasks in no batch, in many small batches and in one large one."""

import argparse
import contextlib
import time

from django.db import transaction

from benchmarks.throwaway import DATABASES, cluster, database
from scheduled_actions import batch, task

AT_ONCE = 1000


@task
def nothing(number):
    pass


def finished(done):
    pass


def measure(tasks, size):
    """Return the seconds to enqueue, from the commit until no job is left, and to read a batch's counts."""
    from benchmarks import batches  # A worker cannot import what `__main__` defines.
    from scheduled_actions.models import Job

    began, reads = time.monotonic(), [0]
    with transaction.atomic():
        for _ in range(tasks // (size or tasks)):
            with batch("bench", then=batches.finished) if size else contextlib.nullcontext() as made:
                for _ in range((size or tasks) // AT_ONCE):
                    batches.nothing.enqueue_many([(number,) for number in range(AT_ONCE)])
    committed = time.monotonic()
    while Job.objects.order_by("-pk").values("pk")[:1]:
        if made:
            asked = time.monotonic()
            made.refresh_from_db()
            reads.append(time.monotonic() - asked)
        time.sleep(0.5)
    ended = time.monotonic()
    if made:
        made.refresh_from_db()
        assert (made.status, made.succeeded, made.total) == ("completed", size, size), made.counts
    return committed - began, ended - committed, sorted(reads)[len(reads) // 2]


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.batches", description=__doc__)
    parser.add_argument("database", choices=DATABASES)
    parser.add_argument("sizes", type=int, nargs="*", default=[0, 1000, 1_000_000], help="0 is no batch")
    options = parser.parse_args()
    with database(options.database, "benchmarks.syncs.settings") as (folder, _), cluster(folder):
        measure(AT_ONCE, AT_ONCE)  # The workers warm up.
        for size in options.sizes:
            enqueuing, running, reading = measure(tasks := max(options.sizes), size)
            each = f"enqueue {enqueuing / tasks * 1e6:.0f} µs each, run {running / tasks * 1e6:.0f} µs each"
            print(f"{tasks:,} tasks in batches of {size:,}: {each}; counts read in {reading * 1e3:.1f} ms")


if __name__ == "__main__":
    main()
