"""Real `qcluster` processes on the test's database."""

import json
import os
import signal
import subprocess
import sys
import time
from bisect import bisect_left
from contextlib import suppress
from pathlib import Path

import psutil
from django.conf import settings as ours
from django.db import connection, transaction

from scheduled_actions import models

ROOT = Path(__file__).parents[2]
PATIENCE = 60
# A busy machine may hold a worker between its slot and its write, or a server before it notes the time.
WIDE_MARGIN = {"RATE_MARGIN": 0.3}
QUICK = {"POLL_INTERVAL": 0.03, "STOP_GRACE": 0.5}


def wait_for(fact, timeout=PATIENCE):
    """Return the first true value of `fact()`."""
    deadline = time.monotonic() + timeout
    while not (value := fact()):
        assert time.monotonic() < deadline, f"still not true after {timeout} s"
        time.sleep(0.02)
    return value


def comes_true(fact, timeout=PATIENCE):
    """As `wait_for`, but return None when the time is up."""
    with suppress(AssertionError):
        return wait_for(fact, timeout)


def wait_for_status(row, *statuses):
    def arrived():
        row.refresh_from_db()
        return row.status in statuses

    wait_for(arrived)
    return row


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


class Cluster:
    """`paceline`, `q` and `database` are laid over those settings; `settings` replaces whole ones."""

    def __init__(
        self, log, *, paceline=None, q=None, database=None, settings=None, env=None, ulimit=None, arguments=()
    ):
        overrides = {
            "DATABASES": {"default": connection.settings_dict | (database or {})},
            "PACELINE": QUICK | (paceline or {}),
            "Q_CLUSTER": ours.Q_CLUSTER | (q or {}),
            **(settings or {}),
        }
        self.log = log
        self.env = os.environ | {
            "TEST_CLUSTER_SETTINGS": json.dumps(overrides),
            "DJANGO_SETTINGS_MODULE": "tests.settings",
        }
        self.env |= env or {}
        limited = ["sh", "-c", f'ulimit {ulimit} && exec "$@"', "sh"] if ulimit else []
        with log.open("w") as output:
            self.process = subprocess.Popen(
                [*limited, sys.executable, "-m", "django", "qcluster", *arguments],
                cwd=ROOT,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.pid = self.process.pid

    def lines(self, action=None):
        """Return the log's lines, each of which must be JSON."""
        lines = [json.loads(line) for line in self.log.read_text().rpartition("\n")[0].splitlines()]
        return [line for line in lines if action is None or line.get("event.action") == action]

    def row(self):
        assert self.process.poll() is None, self.log.read_text()
        children = [child.pid for child in psutil.Process(self.pid).children()]
        return models.Cluster.objects.filter(pid__in=children).first()

    def wait_until_up(self):
        wait_for(self.row)
        return self

    @property
    def sentinel(self):
        return wait_for(self.row).pid

    @property
    def workers(self):
        return self._announced("ready for work at")

    @property
    def monitor(self):
        return self._announced("monitoring at")[-1]

    @property
    def dispatcher(self):
        return self._announced("pushing tasks at")[-1]

    def _announced(self, words):
        def living():
            pids = [int(line["message"].split()[-1]) for line in self.lines() if words in line["message"]]
            return [pid for pid in pids if is_alive(pid)]

        return wait_for(living)

    def signal_group(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)

    def suspend(self):
        """Freeze every process, at a moment when none holds a lock on the cluster's row, or on a SQLite file."""
        with transaction.atomic():
            list(models.Cluster.objects.locked())
            self.signal_group(signal.SIGSTOP)

    def stop(self):
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def kill(self):
        self.signal_group(signal.SIGKILL)
        self.process.wait()


def fullest_second(requests):
    """Return the most that any second held, counting each request's `cost` parameter."""
    times = sorted(request.at for request in requests for _ in range(int(request.params.get("cost", 1))))
    return max(bisect_left(times, at + 1) - index for index, at in enumerate(times))
