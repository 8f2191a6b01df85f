"""Time tasks that all have one key, and as many that each have their own."""

import argparse
import time

from django.db import transaction

from benchmarks.batches import nothing
from benchmarks.throwaway import DATABASES, cluster, database


def measure(tasks, keys):
    """Return the seconds to enqueue them, and those from the commit to the last one's end."""
    from scheduled_actions.models import Execution, Job

    began = time.monotonic()
    with transaction.atomic():
        for number in range(tasks):
            last = nothing.using(key=f"user:{number % keys}").enqueue(number)
    committed = time.monotonic()
    while Job.objects.order_by("-pk").values("pk")[:1]:
        time.sleep(0.2)
    ended = time.monotonic()
    assert Execution.objects.filter(pk__gt=last.pk - tasks, status="completed").count() == tasks
    return committed - began, ended - committed


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.keys", description=__doc__)
    parser.add_argument("database", choices=DATABASES)
    parser.add_argument("sizes", type=int, nargs="*", default=[1000, 100_000])
    options = parser.parse_args()
    with database(options.database, "benchmarks.syncs.settings") as (folder, _), cluster(folder):
        measure(100, 100)  # The workers warm up.
        for tasks in options.sizes:
            for keys in (tasks, 1):
                enqueuing, running = (seconds / tasks * 1e6 for seconds in measure(tasks, keys))
                print(
                    f"{tasks:>9,} tasks, {keys:>9,} keys: enqueue {enqueuing:4.0f} µs each, run {running:4.0f} µs each"
                )


if __name__ == "__main__":
    main()
