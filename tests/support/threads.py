import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def in_threads(*jobs):
    """Start the functions at one moment, each on a connection of its own, and return their results."""
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        try:
            return job()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))
