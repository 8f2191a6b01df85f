"""Time each admin page, command and REST route: python -m benchmarks.operating DATABASE [ROWS]

DATABASE is postgresql, mariadb or sqlite. Each call is timed with 10 rows; with ROWS (a million) each of executions,
pulls, work units and jobs due tomorrow, a tenth as many schedules, polls and events, and a hundredth as many
instances; and then with a backlog of ROWS jobs that are due now as well.
"""

import contextlib
import logging
import os
import statistics
import sys
import tempfile
import time
from functools import partial

import django
import structlog
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from tests.operating.commands import run
from tests.support.databases import MariaDB, PostgreSQL

SERVERS = {
    "postgresql": partial(PostgreSQL, durable=True, shared_buffers="1GB", max_wal_size="4GB"),
    "mariadb": partial(MariaDB, durable=True, innodb_buffer_pool_size="2G", innodb_log_file_size="1G"),
}
NUMBERS = {
    "postgresql": "SELECT generate_series({first}, {last}) AS n",
    "mysql": "SELECT seq AS n FROM seq_{first}_to_{last}",
    "sqlite": "WITH RECURSIVE s(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM s WHERE n < {last}) SELECT n FROM s",
}
SECONDS_AFTER = {
    "postgresql": "{} + ({}) * interval '1 s'",
    "mysql": "{} + INTERVAL ({}) SECOND",
    "sqlite": "datetime({}, ({}) || ' seconds')",
}
COMMANDS = (
    "paceline status; paceline check; actions list; actions list --state failing; actions show prices/sync; "
    "actions show SYNC; actions executions; actions executions --status lost; actions executions --status queued; "
    "actions executions prices/sync; actions execution 1; actions run prices/sync; actions cancel prices/sync; "
    "actions disable prices/sync; actions enable prices/sync; pulls feeds; pulls providers; pulls list; "
    "pulls list --state broken; pulls queue; pulls queue --state ready; pulls queue --state delayed; "
    "pulls queue --feed Other; pulls history; "
    "pulls history --status failed; pulls history --feed Recording; pulls history --feed Other --status succeeded; "
    "pulls enable silent; pulls run silent; pulls reschedule --prefix sil --every 60; pulls disable silent; "
    "pulls cancel --queued --feed Light; pulls retry --feed Other; polls list; polls list --status succeeded; "
    "polls show 1; workflows list; workflows list --status failed; workflows list --status paused; "
    "workflows list --class Fragile; workflows list --step nothing; workflows show order-1; "
    "workflows retry --class Listener; workflows events; workflows events --type nothing; workflows trigger nothing"
)


def multiply(row, numbers, **changed):
    """Copy a row within the database, once for each number. `changed` gives SQL for columns, and may use `n`."""
    table, quote = row._meta.db_table, connection.ops.quote_name
    columns = [field.column for field in row._meta.concrete_fields if not field.primary_key]
    values = ", ".join(changed.get(column, quote(column)) for column in columns)
    source = NUMBERS[connection.vendor].format(first=numbers[0], last=numbers[-1])
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(map(quote, columns))}) "
            f"SELECT {values} FROM {table} CROSS JOIN ({source}) numbers WHERE id = {row.pk}"
        )


def grow(scene, rows):
    def some(share=1):
        return range(rows, rows + max(rows // share, 1))

    after, key = SECONDS_AFTER[connection.vendor].format, "TRIM(CAST(n AS CHAR(20)))"
    tomorrow = after("due_at", 86_400)
    multiply(scene.report, some(100), name=key)
    multiply(scene.completed, some())
    ended = after("ended_at", f"n / 20.0 - {rows} / 10.0")
    multiply(scene.lost, some(), status="'succeeded'", payload="''", error="''", ended_at=ended)
    multiply(scene.waiting, some(), due_at=tomorrow, wake_at=tomorrow, key="NULL")
    multiply(scene.schedule, some(10), key=key)
    multiply(scene.polled, some(10))
    multiply(scene.paused, some(), key=key, status="CASE WHEN n % 2 = 0 THEN 'paused' ELSE 'completed' END")
    multiply(scene.event, some(10), key=key, channel="n")
    analyze()


def fall_behind(scene, rows):
    due = SECONDS_AFTER[connection.vendor].format("due_at", -7200)
    multiply(scene.waiting, range(rows), state="1", due_at=due, wake_at="NULL", key="NULL")
    analyze()


def analyze():
    """Gather statistics, as a server does in time. SQLite never does unless it is asked, so it is left without."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute("VACUUM ANALYZE")
        elif connection.vendor == "mysql":
            cursor.execute(f"ANALYZE TABLE {', '.join(connection.introspection.table_names())}")


def calls(scene, client):
    from tests.operating.pages import every_page, url

    big, other = (f"/api/scheduledActions/{instance.pk}" for instance in (scene.report, scene.failing))
    pages = [
        *every_page(rows_of_each=1),
        *(url(scene.report, view) for view in ("", "delete")),
        *(url(type(scene.completed), instance=instance.pk) for instance in (scene.report, scene.failing)),
        *("/monitoring/health", "/monitoring/metrics", "/api/scheduledActions", "/api/scheduledActions/executions/1"),
        *(big, f"{big}/executions", f"{big}/executions?status=lost", f"{other}/executions"),
        *("/api/validateCronExpression?cronExpression=@daily", "/api/validateISO8601Interval?iso8601Interval=PT1H"),
    ]
    posts = [f"{big}/{verb}" for verb in ("disable", "enable", "execute")]
    posts += [f"/api/scheduledActions/executions/{scene.queued.pk}/cancel"]
    return {
        **{page: partial(client.get, page) for page in pages},
        **{f"POST {page}": partial(client.post, page, content_type="application/json") for page in posts},
        f"PATCH {big}": partial(client.patch, big, {}, content_type="application/json"),
        **{line: partial(run, line) for line in COMMANDS.split("; ")},
    }


def buttons(scene, client):
    """These change the scene for good. The last deletes the instance that has all the executions."""
    from tests.operating.pages import ADMINS, url

    verbs = {each.model: each.verbs for each in ADMINS}
    rows = [
        scene.report,
        scene.provider,
        scene.schedule,
        scene.waiting,
        scene.lost,
        scene.poll,
        scene.failed,
        scene.event,
    ]
    pages = [*(url(row, verb.method) for row in rows for verb in verbs[type(row)]), url(scene.report, "delete")]
    return {page: partial(client.post, page, {"sure": "yes", "post": "yes", "every": 600}) for page in pages}


def milliseconds(call, times=3):
    samples = []
    for _ in range(times):
        began = time.perf_counter()
        outcome = call()
        samples.append(time.perf_counter() - began)
        assert getattr(outcome, "status_code", 200) in (200, 201, 302, 503), outcome  # A backlog fails the health view.
        assert not getattr(outcome, "code", 0) or outcome.out, outcome
    return statistics.median(samples) * 1000


def compare(rows):
    from django.contrib.auth.models import User

    from tests.operating import scene as scenes

    scene, client = scenes.build(), Client()
    scenes.beating_cluster(lease=86_400)
    client.force_login(User.objects.create_superuser("operator"))
    timed, columns = calls(scene, client), []
    for fill, size in [(grow, 10), (grow, rows), (fall_behind, rows)]:
        fill(scene, size)
        columns.append([milliseconds(call) for call in timed.values()])
    print(f"{'10 rows':>10}{rows:>12,}{'backlog':>10}  ms, median of 3")
    for few, many, behind, name in sorted(zip(*columns, timed, strict=True), key=lambda row: max(row[:3])):
        print(f"{few:10.0f}{many:12.0f}{behind:10.0f}  {name}")
    for name, press in buttons(scene, client).items():
        print(f"{milliseconds(press, times=1):32.0f}  POST {name}, once")


def main(database, rows=1_000_000):
    if database not in (*SERVERS, "sqlite"):
        sys.exit(__doc__)
    with contextlib.ExitStack() as stack:
        os.environ.pop("DATABASE_URL", None)
        if database in SERVERS:
            os.environ["DATABASE_URL"] = stack.enter_context(SERVERS[database]()).url
        tempfile.tempdir = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", TEST_MARKS=tempfile.tempdir)
        django.setup()
        setup_test_environment()
        structlog.configure(logger_factory=structlog.stdlib.LoggerFactory())
        logging.disable()
        call_command("migrate", run_syncdb=True, verbosity=0)
        compare(int(rows))


if __name__ == "__main__":
    main(*sys.argv[1:] or ["--help"])
