"""Time each public call with 10 rows stored and with a million: python -m benchmarks.verbs DATABASE [ROWS]

DATABASE is postgresql, mariadb or sqlite. Each call touches a fixed amount, so its time should not grow with the rows.
"""

import contextlib
import json
import logging
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from itertools import count

import django
from django.core.management import call_command
from django.db import connection

from tests.support.databases import MariaDB, PostgreSQL

SERVERS = {"postgresql": PostgreSQL, "mariadb": MariaDB}
numbers = count()


def milliseconds(call, times=15):
    samples = []
    for _ in range(times):
        call_it = call()
        began = time.perf_counter()
        call_it()
        samples.append(time.perf_counter() - began)
    return statistics.median(samples) * 1000


def calls():
    """Map each name to a function that prepares, untimed, and returns the call to time."""
    import workflows
    from pulling import Poll
    from pulling.models import ScheduledPull
    from pulling.testing import respond
    from scheduled_actions import IntervalTrigger
    from scheduled_actions.models import ActionInstance
    from scheduled_actions.testing import drain
    from tests.site.actions import quiet
    from tests.site.feeds import Light, is_ready, look

    def register():
        trigger = IntervalTrigger(86_400, start_at="2099-01-01T00:00:00Z")
        return ActionInstance.objects.register(name=f"new {next(numbers)}", action=quiet, trigger=trigger)

    def schedule():
        Light.schedule(key := f"new {next(numbers)}", "/a", every=60, delay=86_400)
        return ScheduledPull.objects.filter(key=key)

    def disabled(rows):
        rows.disable()
        return rows

    def drained(receipt):
        with respond({"/a": "ok"}):
            drain()
        return receipt

    poll = Poll(look, name="bench").until_true(is_ready).static_delay(60)
    return {
        "register": lambda: register,
        "instance.execute": lambda: register().execute,
        "execution.cancel": lambda: register().execute().cancel,
        "instance.disable": lambda: register().disable,
        "instance.enable": lambda: disabled(register()).enable,
        "instance.delete": lambda: register().delete,
        "pull": lambda: lambda: Light.pull("/a"),
        "pull_many of 100": lambda: lambda: Light.pull_many([f"/a?{n}" for n in range(100)], delay=86_400),
        "receipt.cancel": lambda: Light.pull("/a").cancel,
        "receipt.duplicate": lambda: lambda receipt=drained(Light.pull("/a")): receipt.duplicate,  # noqa: B008
        "drain of one pull": lambda: lambda receipt=Light.pull("/a"): drained(receipt),  # noqa: B008
        "statistics": lambda: Light.statistics,
        "schedule": lambda: schedule,
        "reschedule": lambda: lambda rows=schedule(): rows.reschedule(every=30),  # noqa: B008
        "schedule disable": lambda: schedule().disable,
        "schedule enable": lambda: disabled(schedule()).enable,
        "schedule cancel": lambda: schedule().cancel,
        "provider enable": lambda: Light.provider.enable,
        "Poll.execute": lambda: lambda: poll.execute(id=next(numbers)).cancel(),
        "trigger": lambda: lambda: workflows.trigger("nobody", key=next(numbers), id=next(numbers)),
        "inform": lambda: lambda: workflows.inform("nobody", key=next(numbers)),
    }


def grow(model, rows, **changed):
    """Double a table until it has this many rows. `changed` gives SQL for the columns that must differ."""
    table, quote = model._meta.db_table, connection.ops.quote_name
    columns = [field.column for field in model._meta.concrete_fields if not field.primary_key]
    while (stored := model._base_manager.count()) < rows:
        step = stored * 10**8
        values = ", ".join(changed.get(column, quote(column)).format(step=step) for column in columns)
        with connection.cursor() as cursor:
            copy = f"SELECT {values} FROM {table} LIMIT {min(stored, rows - stored)}"
            cursor.execute(f"INSERT INTO {table} ({', '.join(map(quote, columns))}) {copy}")


def fill(rows):
    from pulling.models import Pull, ScheduledPull
    from scheduled_actions.models import Execution, Job

    grow(Job, rows, key="id + {step}")
    grow(Pull, rows)
    grow(Execution, rows)
    as_text = "CAST(id + {step} AS CHAR(20))"
    grow(ScheduledPull, rows, key=f"TRIM({as_text})")
    with connection.cursor() as cursor:
        tables = ", ".join(model._meta.db_table for model in (Job, Pull, Execution, ScheduledPull))
        cursor.execute(f"ANALYZE TABLE {tables}" if connection.vendor == "mysql" else "ANALYZE")


def a_simulated_day():
    from scheduled_actions import CronTrigger
    from scheduled_actions.models import ActionInstance
    from scheduled_actions.testing import advance
    from tests.site.actions import quiet

    instance = ActionInstance.objects.register(name="minutely", action=quiet, trigger=CronTrigger("* * * * *"))
    began = time.perf_counter()
    advance(timedelta(days=1))
    print(f"advance, a day of a one-minute schedule: {time.perf_counter() - began:.1f} s")
    assert instance.executions.count() == 1440


def starting_and_stopping():
    from django.conf import settings

    from scheduled_actions.models import Cluster

    theirs = [app for app in settings.INSTALLED_APPS if app.startswith("django.")]
    ours = [app for app in settings.INSTALLED_APPS if app != "tests.site"]
    for name, apps in {"without our apps": theirs, "with our apps": ours}.items():
        script = f"import django, django.conf; django.conf.settings.configure(INSTALLED_APPS={apps!r}); django.setup()"
        run = lambda script=script: lambda: subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True)  # noqa: E731
        print(f"python and django.setup() {name}: {milliseconds(run, 5):.0f} ms")

    began = time.perf_counter()
    databases = {"DATABASES": {"default": connection.settings_dict}}
    environment = os.environ | {"TEST_CLUSTER_SETTINGS": json.dumps(databases)}
    with subprocess.Popen(
        [sys.executable, "-m", "django", "qcluster"], env=environment, stderr=subprocess.DEVNULL
    ) as cluster:
        while not Cluster.objects.exists():
            time.sleep(0.01)
        up = time.perf_counter() - began
        time.sleep(1)
        began = time.perf_counter()
        cluster.send_signal(signal.SIGTERM)
    print(f"qcluster: first heartbeat after {up:.2f} s; stopped in {time.perf_counter() - began:.2f} s")


def main(database, rows=1_000_000):
    with contextlib.ExitStack() as stack:
        os.environ.pop("DATABASE_URL", None)
        if database in SERVERS:
            os.environ["DATABASE_URL"] = stack.enter_context(SERVERS[database](durable=True)).url
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", TEST_MARKS=folder, TMPDIR=folder)
        tempfile.tempdir = folder
        django.setup()
        logging.disable()
        call_command("migrate", run_syncdb=True, verbosity=0)
        starting_and_stopping()
        small = {name: milliseconds(call) for name, call in calls().items()}
        from scheduled_actions.models import Job

        Job.objects.ready().delete()
        fill(int(rows))
        print(f"{'ms, median of 15':<22}{'few rows':>10}{int(rows):>12,}")
        for name, call in calls().items():
            print(f"{name:<22}{small[name]:>10.2f}{milliseconds(call):>12.2f}", flush=True)
        call_command("flush", interactive=False)
        a_simulated_day()


if __name__ == "__main__":
    main(*sys.argv[1:])
