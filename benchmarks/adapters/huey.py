"""Huey on Redis, with blocking reads."""

from huey import RedisHuey

from benchmarks import jobs
from benchmarks.common import REDIS, REDIS_URL, SETTINGS

HISTORY = SETTINGS.get("history", True)
huey = RedisHuey("bench", url=REDIS_URL, results=HISTORY)


@huey.task()
def run(job, number):
    return getattr(jobs, job)(number)


def setup():
    pass


def enqueue(job, number):
    run(job, number)


def enqueue_many(job, numbers):
    run.map([(job, number) for number in numbers])


def queued():
    return REDIS.llen(huey.storage.queue_key)


def settled(n):
    return not HISTORY or REDIS.hlen(huey.storage.result_key) == n


def work(index):
    huey.create_consumer(workers=SETTINGS["workers"], worker_type=SETTINGS["pool"], periodic=False).run()
