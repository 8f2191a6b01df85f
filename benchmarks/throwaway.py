"""A site on a throwaway database, and the means to fill its tables in seconds."""

import argparse
import contextlib
import logging
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import django
import psutil
from django.core.management import call_command
from django.db import connection

from benchmarks.servers import Distance
from tests.support.databases import SERVERS

NUMBERS = {
    "postgresql": "SELECT generate_series({first}, {last}) AS n",
    "mysql": "SELECT seq AS n FROM seq_{first}_to_{last}",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last}) SELECT n FROM s",
}
ROOMY = {  # Enough memory for the tables, as a server of that size would have.
    "postgresql": {"shared_buffers": "1GB", "max_wal_size": "4GB"},
    "mariadb": {"innodb_buffer_pool_size": "2G", "innodb_log_file_size": "1G"},
}
DATABASES = [*ROOMY, "sqlite"]


@contextlib.contextmanager
def database(kind, settings, distance=0):
    """Set Django up on a new database. Yield a folder for other files, and the server unless it is SQLite."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the server is stopped too.
    with contextlib.ExitStack() as stack:
        os.environ.pop("DATABASE_URL", None)
        if server := SERVERS.get(kind):
            server = stack.enter_context(server(durable=True, **ROOMY[kind]))
            port = stack.enter_context(Distance(server, distance)).port if distance else server.port
            os.environ["DATABASE_URL"] = server.url.replace(f":{server.port}/", f":{port}/")
        tempfile.tempdir = folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(
            DJANGO_SETTINGS_MODULE=settings, BENCH_SCRATCH=folder, TEST_MARKS=folder, no_proxy="127.0.0.1"
        )
        django.setup()
        logging.disable()
        call_command("migrate", run_syncdb=True, verbosity=0)
        yield folder, server


@contextlib.contextmanager
def site(usage, rows=1_000_000):
    """Set the tests' site up on the database that the command line names, and yield the number of rows it asks for."""
    parser = argparse.ArgumentParser(usage=usage)
    parser.add_argument("database", choices=DATABASES)
    parser.add_argument("rows", type=int, nargs="?", default=rows)
    given = parser.parse_args()
    with database(given.database, "tests.settings"):
        yield given.rows


@contextlib.contextmanager
def cluster(folder):
    """Yield a started `qcluster`."""
    from scheduled_actions.models import Cluster

    with Path(folder, "cluster.log").open("w") as log:
        process = psutil.Popen([sys.executable, "-m", "django", "qcluster"], stdout=log, stderr=log)
        try:
            while not Cluster.objects.exists():
                assert process.poll() is None, Path(log.name).read_text()
                time.sleep(0.05)
            time.sleep(2)  # Its workers start.
            yield process
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.terminate()
                process.wait()


def multiply(row, numbers, **changed):
    """Copy a row within the database, once for each number. `changed` gives SQL for columns, and may use `n`."""
    table, quote = row._meta.db_table, connection.ops.quote_name
    columns = [field.column for field in row._meta.concrete_fields if field.column in changed or not field.primary_key]
    values = ", ".join(changed.get(column, quote(column)) for column in columns)
    source = NUMBERS[connection.vendor].format(first=numbers[0], last=numbers[-1])
    connection.close()  # PostgreSQL would check foreign keys by the plan that it made for a small table.
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(map(quote, columns))}) "
            f"SELECT {values} FROM {table} CROSS JOIN ({source}) numbers WHERE id = {row.pk}"
        )


def analyze():
    """Gather statistics, as a server does in time. SQLite never does unless it is asked, so it is left without."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")
        elif connection.vendor == "mysql":
            cursor.execute(f"ANALYZE TABLE {', '.join(connection.introspection.table_names())}")
