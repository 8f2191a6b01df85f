"""APScheduler 3 with its SQLAlchemy job store on PostgreSQL. One process is both clock and worker."""

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.schedulers.blocking import BlockingScheduler

from benchmarks.common import PG_URL, SETTINGS


def build(scheduler_class):
    url = PG_URL.replace("postgresql://", "postgresql+psycopg://")
    return scheduler_class(
        jobstores={"default": SQLAlchemyJobStore(url, engine_options={"isolation_level": "AUTOCOMMIT"})},
        executors={"default": ThreadPoolExecutor(SETTINGS["threads"])},
        job_defaults={"misfire_grace_time": None},  # By default it drops a job that is over a second late.
        timezone="UTC",
    )


def setup():
    pass


def schedule(numbers, due):
    scheduler = build(BackgroundScheduler)
    scheduler.start(paused=True)
    for number in numbers:
        scheduler.add_job("benchmarks.jobs:noop", "interval", [number], hours=1, start_date=due)
    scheduler.shutdown()


def work(index):
    build(BlockingScheduler).start()
