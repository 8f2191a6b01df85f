"""Times every admin page, command and REST route over a small database and a large one.

    DATABASE_URL=postgresql://... python -m benchmarks.operating [rows]

It makes a database of its own on that PostgreSQL server. The large one has `rows` (a million) each of executions,
pulls and jobs due tomorrow, and a tenth as many schedules, polls and work units.
"""

import logging
import os
import sys
import tempfile
import time
from functools import partial

import django
import structlog

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.contrib.auth.models import User  # noqa: E402
from django.db import connection  # noqa: E402
from django.test import Client, utils  # noqa: E402

from scheduled_actions.models import Job  # noqa: E402
from tests.operating import scene as scenes  # noqa: E402
from tests.operating.commands import run  # noqa: E402
from tests.operating.pages import every_page, url  # noqa: E402

COMMANDS = (
    "paceline status; paceline check; actions list; actions show prices/sync; actions executions; "
    "actions executions --status lost; actions executions prices/sync; actions execution 1; "
    "actions run prices/sync; actions cancel prices/sync; actions disable prices/sync; actions enable prices/sync; "
    "pulls feeds; pulls providers; pulls list; pulls queue; pulls history; pulls history --status failed; "
    "pulls enable silent; pulls run silent; pulls reschedule silent --every 60; pulls disable silent; polls list; "
    "polls show 1; workflows list; workflows list --status failed; workflows show order-1; workflows events; "
    "workflows trigger nothing"
)


def multiply(row, times, **expressions):
    """Copy a row within the database. An expression may use `n`, the copy's number."""
    meta = row._meta
    columns = [field.column for field in meta.concrete_fields if not field.primary_key]
    values = ", ".join(expressions.get(column, f'"{column}"') for column in columns)
    names = ", ".join(f'"{column}"' for column in columns)
    source = f"{meta.db_table}, generate_series(1, {times}) n WHERE id = {row.pk}"
    connection.cursor().execute(f"INSERT INTO {meta.db_table} ({names}) SELECT {values} FROM {source}")


def grow(scene, rows, batch):
    tomorrow = "now() + interval '1 day'"
    key, tenth = f"'{batch}:' || n", max(rows // 10, 1)
    multiply(scene.completed, rows)
    multiply(scene.lost, rows, status="'succeeded'", payload="''", error="''", ended_at="now() - n * interval '50 ms'")
    multiply(Job.objects.get(pk=scene.waiting.pk), rows, due_at=tomorrow, wake_at=tomorrow, key="NULL")
    multiply(scene.schedule, tenth, key=key)
    multiply(scene.polled, tenth)
    multiply(scene.paused, tenth, key=key)
    connection.cursor().execute("VACUUM ANALYZE")


def measure(call):
    with utils.CaptureQueriesContext(connection) as queries:
        began = time.perf_counter()
        outcome = call()
        seconds = time.perf_counter() - began
    assert getattr(outcome, "status_code", 200) in (200, 201, 302, 503), outcome  # With no cluster, health fails.
    return seconds, len(queries)


def main(rows):
    scene, client = scenes.build(), Client()
    scenes.beating_cluster(lease=86_400)
    client.force_login(User.objects.create_superuser("operator"))
    big, other = (f"/api/scheduledActions/{instance.pk}" for instance in (scene.report, scene.failing))
    pages = [*every_page(rows_of_each=1), url(scene.report), url(scene.report, "delete")]
    pages += [
        "/monitoring/health",
        "/monitoring/metrics",
        "/api/scheduledActions",
        "/api/scheduledActions/executions/1",
    ]
    pages += [big, f"{big}/executions", f"{big}/executions?status=lost", f"{other}/executions"]
    pages += ["/api/validateCronExpression?cronExpression=@daily", "/api/validateISO8601Interval?iso8601Interval=PT1H"]
    posts = [
        f"{big}/disable",
        f"{big}/enable",
        f"{big}/execute",
        f"/api/scheduledActions/executions/{scene.queued.pk}/cancel",
    ]
    calls = {page: partial(client.get, page) for page in pages}
    calls |= {f"POST {page}": partial(client.post, page, content_type="application/json") for page in posts}
    calls |= {f"PATCH {big}": partial(client.patch, big, {}, content_type="application/json")}
    calls |= {line: partial(run, line) for line in COMMANDS.split("; ")}

    grow(scene, 10, "few")
    for call in calls.values():
        call()
    small = {name: measure(call) for name, call in calls.items()}
    grow(scene, rows, "many")
    print(f"{'ms, 10 rows':>12}{f'ms, {rows:,}':>15}{'queries':>10}")
    for name, call in calls.items():
        seconds, queries = measure(call)
        print(f"{small[name][0] * 1000:12.0f}{seconds * 1000:15.0f}{small[name][1]:6}{queries:4}  {name}", flush=True)
    seconds, queries = measure(partial(client.post, url(scene.report, "delete"), {"post": "yes"}))
    print(f"{'':12}{seconds * 1000:15.0f}{queries:10}  deleting the instance that has all the executions")


if __name__ == "__main__":
    if connection.vendor != "postgresql":
        sys.exit("Set DATABASE_URL to a PostgreSQL server: `python -m tests.support.databases postgresql` starts one.")
    structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
    logging.disable(logging.ERROR)
    utils.setup_test_environment()
    databases = utils.setup_databases(verbosity=0, interactive=False)
    try:
        with tempfile.TemporaryDirectory() as os.environ["TEST_MARKS"]:
            main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
    finally:
        utils.teardown_databases(databases, verbosity=0)
