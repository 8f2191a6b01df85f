"""Runs the `shop` site on one database, with the released code or with the present code."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tests.support.cluster import ROOT, wait_for

RELEASE = "aa9ddb5fecaa433b09e24113a730f4a5e2c7f17f"


class Version:
    """Starts the site's processes on one copy of Paceline. The site's settings refuse to load on any other."""

    def __init__(self, name, source, folder, env):
        self.name, self.folder = name, folder
        self.env = os.environ | env | {"PYTHONPATH": str(source), "SHOP_VERSION": name}
        self.clusters = []
        self.log = folder / f"{name}.log"

    def manage(self, *arguments):
        command = [sys.executable, "-m", "django", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def call(self, module, function):
        """Call one of the site's functions in a new process, and return its result."""
        code = f"import json, shop.{module} as module; print(json.dumps(module.{function}(), default=str))"
        return json.loads(self.manage("shell", "--no-imports", "--command", code).splitlines()[-1])

    def start_cluster(self):
        with self.log.open("a") as output:
            cluster = subprocess.Popen(
                [sys.executable, "-m", "django", "qcluster"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.clusters.append(cluster)
        return cluster

    def kill_clusters(self):
        while self.clusters:
            cluster = self.clusters.pop()
            with suppress(ProcessLookupError):
                os.killpg(cluster.pid, signal.SIGKILL)
            cluster.wait()

    def cluster_errors(self):
        """Return the log's error lines, other than those of an action that failed."""
        lines = map(json.loads, self.log.read_text().rpartition("\n")[0].splitlines())
        errors = (line for line in lines if line["log.level"] in ("error", "critical"))
        return [line for line in errors if line.get("event.action") != "execution.ended"]


class Deployment:
    def __init__(self, folder, released, database, provider_url):
        self.database = database
        shutil.copytree(Path(__file__).with_name("shop"), folder / "shop")
        env = {
            "DJANGO_SETTINGS_MODULE": "shop.settings",
            "SHOP_DATABASE": json.dumps(database.settings_dict),
            "SHOP_PROVIDER": provider_url,
        }
        self.released = Version("released", released, folder, env)
        self.present = Version("present", ROOT, folder, env)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for version in (self.released, self.present):
            version.kill_clusters()
            if version.log.exists():
                print(f"--- {version.log.name}\n{version.log.read_text()[-20_000:]}")

    def select(self, query):
        with self.database.cursor() as cursor:
            cursor.execute(f"SELECT {query}")
            return list(cursor.fetchall())

    def hasten_schedules(self):
        """Undo the 30 s by which a released cluster puts off a schedule that it cannot read, such as an account's."""
        with self.database.cursor() as cursor:
            cursor.execute("UPDATE pulling_scheduledpull SET wake_at = next_at WHERE problem <> ''")

    def writes(self, *versions):
        """Count what the site's code has committed while it ran on those versions."""
        names = [version.name for version in versions]
        return Counter(name for name, by in self.select("name, version FROM shop_write") if by in names)

    def wait_until_done(self, expected, *versions, jobs_left):
        """Wait until those versions have made the expected writes, and the queue has shrunk to `jobs_left`."""

        def missing():
            return list(expected - self.writes(*versions))

        def jobs():
            """A login's turn is no work, and stays for as long as its provider's quota is spent."""
            return self.select("lane, code, state, payload FROM scheduled_actions_job WHERE code <> 'account-turn'")

        try:
            wait_for(lambda: not missing() and len(jobs()) <= jobs_left)
        except AssertionError as error:
            error.add_note("\n".join([f"Not written: {missing()}", "Still queued:", *map(str, jobs())]))
            raise
