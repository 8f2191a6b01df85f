"""Takes the measurements. All are in milliseconds."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from functools import partial

from django.conf import settings
from django.db import connection, transaction

from benchmarks.verbs.calls import drain
from scheduled_actions import CronTrigger, testing
from scheduled_actions.models import ActionInstance, Cluster
from tests.site.actions import quiet

MOST_SAMPLES = 15
ENOUGH_SECONDS = 0.2


def once(call):
    began = time.perf_counter()
    call()
    return (time.perf_counter() - began) * 1000


def median(prepare, call):
    """Take at least three samples, and more of a quick call. Then clear away the work that they have queued."""
    samples, enough_at = [], time.monotonic() + ENOUGH_SECONDS
    while len(samples) < 3 or (len(samples) < MOST_SAMPLES and time.monotonic() < enough_at):
        samples.append(once(partial(call, prepare())))
    drain()
    return statistics.median(samples)


@transaction.atomic
def a_simulated_day():
    """Time it inside a transaction, as a site's test would run it."""
    instance = ActionInstance.objects.register(name="minutely", action=quiet, trigger=CronTrigger("* * * * *"))
    milliseconds = once(partial(testing.advance, timedelta(days=1)))
    assert instance.executions.count() == 1440
    instance.delete()
    return milliseconds


def python_environment():
    """Let a child keep its bytecode, as an installed package does, even where the shell forbids that."""
    return os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{tempfile.gettempdir()}/bytecode"}


def django_setup(*, with_ours):
    apps = [app for app in settings.INSTALLED_APPS if app.startswith("django.") or (with_ours and app != "tests.site")]
    script = f"import django, django.conf; django.conf.settings.configure(INSTALLED_APPS={apps!r}); django.setup()"
    run = partial(subprocess.run, [sys.executable, "-W", "ignore", "-c", script], check=True, env=python_environment())
    run()
    return statistics.median(once(run) for _ in range(5))


def a_clusters_start_and_stop():
    def wait_for_its_heartbeat():
        while not Cluster.objects.exists():
            assert cluster.poll() is None
            time.sleep(0.01)

    overrides = {"TEST_CLUSTER_SETTINGS": json.dumps({"DATABASES": {"default": connection.settings_dict}})}
    command = [sys.executable, "-m", "django", "qcluster"]
    with subprocess.Popen(command, env=python_environment() | overrides, stderr=subprocess.DEVNULL) as cluster:
        start = once(wait_for_its_heartbeat)
        time.sleep(1)
        cluster.terminate()
        return start, once(cluster.wait)
