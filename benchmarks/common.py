"""Settings, connections and child processes of one run, shared by the workloads and the adapters."""

import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psycopg
import redis

SERVERS = json.loads(os.environ["BENCH_SERVERS"])
SETTINGS = json.loads(os.environ["BENCH_SETTINGS"])
SCRATCH = Path(os.environ["BENCH_SCRATCH"])
PG_URL, REDIS_URL, FEED_URL = SERVERS["postgresql"], SERVERS["redis"], SERVERS["nginx"]
REDIS = redis.Redis.from_url(REDIS_URL)
LEVEL = SETTINGS.get("level", "info")


@functools.cache
def _connection():
    return psycopg.connect(PG_URL, autocommit=True)


def sql(query, *parameters):
    return _connection().execute(query, parameters or None)


def count(rows):
    return sql(f"SELECT count(*) FROM {rows}").fetchone()[0]


def batches(numbers, size):
    return (numbers[first : first + size] for first in range(0, len(numbers), size))


def wait_until(condition):
    patience = SETTINGS.get("patience", 60)
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {patience} s (the setting `patience`)")
        time.sleep(0.02)


@contextlib.contextmanager
def child(*command, **options):
    """Run a command in a process group of its own, and kill that group on the way out."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=sys.stderr, start_new_session=True, **options)
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextlib.contextmanager
def workers(function="work", processes=None):
    """Call one of the adapter's functions in several new processes, giving each its index."""
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(child(sys.executable, "-m", "benchmarks.run", function, str(index)))
            for index in range(processes or SETTINGS.get("processes", 1))
        ]


def configure_django(*apps, **settings):
    import django
    from django.conf import settings as django_settings

    url = psycopg.conninfo.conninfo_to_dict(PG_URL)
    database = {key.upper(): url[key] for key in ("user", "host", "port")}
    database |= {"ENGINE": "django.db.backends.postgresql", "NAME": url["dbname"]}
    if not SETTINGS.get("stock"):
        database["CONN_MAX_AGE"] = None
    if SETTINGS.get("prepared"):
        database["OPTIONS"] = {"server_side_binding": True, "prepare_threshold": 2}
    django_settings.configure(
        SECRET_KEY="bench",
        TIME_ZONE="UTC",
        INSTALLED_APPS=[*apps, "benchmarks.site"],
        DATABASES={"default": database},
        **settings,
    )
    django.setup()
