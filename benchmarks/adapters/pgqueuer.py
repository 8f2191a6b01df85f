"""PgQueuer on asyncpg and uvloop, with logged tables. It claims and settles in batches."""

import asyncio
import functools
from concurrent.futures import ThreadPoolExecutor

import asyncpg
import uvloop
from pgqueuer import AsyncpgDriver, Queries, QueueManager

from benchmarks import jobs
from benchmarks.common import PG_URL, SETTINGS, count

loop = uvloop.new_event_loop()


async def connect():
    return Queries(AsyncpgDriver(await asyncpg.connect(PG_URL)))


@functools.cache
def queries():
    return loop.run_until_complete(connect())


def setup():
    loop.run_until_complete(queries().install())


def enqueue(job, number):
    loop.run_until_complete(queries().enqueue(job, b"%d" % number))


def enqueue_many(job, numbers):
    payloads = [b"%d" % number for number in numbers]
    loop.run_until_complete(queries().enqueue([job] * len(payloads), payloads, [0] * len(payloads)))


def queued():
    return count("pgqueuer")


def settled(n):
    return count("pgqueuer_log WHERE status = 'successful'") == n


def work(index):
    threads = ThreadPoolExecutor(SETTINGS.get("threads", 1))

    async def noop(job):
        jobs.noop(int(job.payload))

    async def pull(job):
        if SETTINGS["client"] == "requests":
            await asyncio.get_running_loop().run_in_executor(threads, jobs.pull, int(job.payload))
        else:
            await jobs.pull_async(int(job.payload))

    async def serve():
        manager = QueueManager(await connect())
        # One entrypoint only: each further one makes the claim query dearer.
        job = pull if "client" in SETTINGS else noop
        manager.entrypoint(job.__name__)(job)
        await manager.run(batch_size=SETTINGS["batch"], max_concurrent_tasks=SETTINGS.get("in_flight"))

    loop.run_until_complete(serve())
