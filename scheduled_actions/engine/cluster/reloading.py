"""`qcluster --reload`: a process that watches the site's code, and runs each cluster as a child.

Django's `run_with_reloader` does not serve: it ends when a command other than `runserver` cannot be imported, and it
would start the next cluster only after the last one's running work had ended.
"""

import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.utils import autoreload

from logging_json import Logger
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.execution.interrupts import STOP_SIGNALS

log = Logger(__name__)
CHILD = "PACELINE_RELOADED"  # Set in a child's environment.
INSTALLED = {"site-packages", "dist-packages"}


def is_child() -> bool:
    return CHILD in os.environ


def run() -> None:
    """Run until a stop signal comes, and then until every cluster has ended its running work."""
    reloader = _Reloader()
    for number in STOP_SIGNALS:
        signal.signal(number, reloader.on_signal)
    try:
        reloader.serve()
    finally:
        reloader.signal_clusters(signal.SIGTERM)
        for cluster in reloader.clusters:
            cluster.wait()


class _Reloader(autoreload.StatReloader):
    SLEEP_TIME = 0.2  # type: ignore[assignment]

    def __init__(self) -> None:
        super().__init__()
        self.clusters: list[subprocess.Popen[bytes]] = []  # The present one, and those that are ending their work.
        self._present: subprocess.Popen[bytes] | None = None
        self._imported = {path for path in autoreload.iter_all_python_module_files() if _is_the_sites(path)}
        self._folders = _folders()
        self._files: set[Path] = set()
        self._has_changed = True

    def serve(self) -> None:
        for _ in self.tick():
            if self.should_stop:
                return
            if self._has_changed:
                self._restart()
            self.clusters = [cluster for cluster in self.clusters if cluster.poll() is None]
            if self._present and self._present not in self.clusters:
                self._present = None
                log.event("cluster.waiting", "The cluster has ended. A change starts it again", level=logging.WARNING)

    def watched_files(self, include_globs: bool = True) -> Iterator[Path]:
        """Imported files are not enough: a worker imports tasks' modules itself, and the code may gain new ones."""
        files = self._imported.union(*map(_sources_in, self._folders))
        self._has_changed |= files != self._files
        self._files = files
        return iter(files)

    def notify_file_changed(self, path: Any) -> None:
        log.event("cluster.reloading", "%s has changed", path)
        self._has_changed = True

    def on_signal(self, number: int, _: Any) -> None:
        self.stop()
        self.signal_clusters(number)

    def signal_clusters(self, number: int) -> None:
        for cluster in self.clusters:
            cluster.send_signal(number)

    def _restart(self) -> None:
        self._has_changed = False
        self.signal_clusters(signal.SIGTERM)
        self._present = subprocess.Popen(
            autoreload.get_child_arguments(),
            env=os.environ | {CHILD: "1"},
            preexec_fn=partial(processes.die_with_parent, signal.SIGTERM),
        )
        self.clusters.append(self._present)


def _folders() -> set[Path]:
    """Return the folder that the settings are imported from, and those of the site's apps that lie outside it."""
    found = {Path(app.path).resolve() for app in apps.get_app_configs()}
    package = sys.modules.get((settings.SETTINGS_MODULE or "").partition(".")[0])
    if places := list(getattr(package, "__path__", ())) or [getattr(package, "__file__", None)]:
        found |= {Path(place).resolve().parent for place in places if place}
    return {folder for folder in found if _is_the_sites(folder) and found.isdisjoint(folder.parents)}


def _is_the_sites(path: Path) -> bool:
    return INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(Path(os.__file__).resolve().parent)


def _sources_in(folder: Path) -> Iterator[Path]:
    """Leave out what could not be imported from here, such as hidden folders, editors' copies and environments."""
    for parent, folders, files in os.walk(folder):
        if "pyvenv.cfg" in files and parent != str(folder):
            folders.clear()
            continue
        folders[:] = [name for name in folders if name.isidentifier() and name not in ("__pycache__", "node_modules")]
        yield from (Path(parent, name) for name in files if name.endswith(".py") and not name.startswith("."))
