"""The HTTP clients with no queue and no record: the ceiling for anything built on them."""

import asyncio

import uvloop

from benchmarks import jobs
from benchmarks.common import SETTINGS


def setup():
    pass


def enqueue_many(job, numbers):
    pass


def settled(n):
    return True


def work(index):
    numbers = iter(range(index, SETTINGS["n"], SETTINGS["processes"]))

    async def connection():
        for number in numbers:
            await jobs.pull_async(number)

    async def connections():
        await asyncio.gather(*(connection() for _ in range(SETTINGS["connections"])))
        await asyncio.Event().wait()

    if SETTINGS["client"] != "requests":
        uvloop.run(connections())
    for number in numbers:
        jobs.pull(number)
