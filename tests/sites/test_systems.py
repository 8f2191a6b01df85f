"""Systems other than Linux, as far as Linux can stand in for them."""

import json
import os
import signal
import subprocess
import sys

from django.conf import settings

from tests.sites.work import assert_it_all_works
from tests.support.cluster import ROOT, is_alive, wait_for


def test_without_fork_the_apps_import_and_drain_works_and_qcluster_says_why_it_cannot():
    in_memory = {"DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}}}
    env = os.environ | {"TEST_CLUSTER_SETTINGS": json.dumps(in_memory)}
    command = [sys.executable, "-m", "tests.sites.without_fork"]
    result = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert "needs fork()" in result.stderr, result.stderr


def test_without_linuxs_own_calls_a_cluster_works_and_leaves_no_orphans(start_cluster, server):
    installed = [*settings.INSTALLED_APPS, "tests.sites.apps.NotLinux"]
    cluster = assert_it_all_works(start_cluster, server, settings={"INSTALLED_APPS": installed})
    workers = cluster.workers
    os.kill(cluster.sentinel, signal.SIGKILL)
    wait_for(lambda: not any(map(is_alive, workers)))
