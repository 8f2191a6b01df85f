"""Procrastinate on psycopg 3 and uvloop. It runs a plain function in a thread, and a coroutine on its loop."""

import procrastinate
import uvloop

from benchmarks import jobs
from benchmarks.common import PG_URL, SETTINGS, count

pool_size = SETTINGS.get("pool_size", 4)
app = procrastinate.App(
    connector=procrastinate.PsycopgConnector(conninfo=PG_URL, min_size=pool_size, max_size=pool_size)
)


async def noop(number):
    jobs.noop(number)


pull = jobs.pull_async if SETTINGS.get("client") == "aiohttp" else jobs.pull
TASKS = {"noop": app.task(name="noop")(noop), "pull": app.task(name="pull")(pull)}


def setup():
    app.open()
    app.schema_manager.apply_schema()


def enqueue(job, number):
    TASKS[job].defer(number=number)


def enqueue_many(job, numbers):
    TASKS[job].batch_defer(*({"number": number} for number in numbers))


def queued():
    return count("procrastinate_jobs WHERE status = 'todo'")


def settled(n):
    return count("procrastinate_jobs WHERE status = 'succeeded'") == n


def work(index):
    async def serve():
        async with app.open_async():
            await app.run_worker_async(concurrency=SETTINGS["concurrency"])

    uvloop.run(serve())
