"""`qcluster` as a child process, which a visitor may stop and start."""

import contextlib
import subprocess
import sys
import threading
from pathlib import Path

from testproject.demo import DIRECTORY

MANAGE = Path(__file__).parents[1] / "manage.py"


class Cluster:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.was_told_to_stop = False
        self.is_closed = False
        self.lock = threading.Lock()

    @property
    def state(self) -> str:
        if self.process is None or self.process.poll() is not None:
            return "stopped"
        return "stopping" if self.was_told_to_stop else "running"

    def start(self) -> None:
        with self.lock, (DIRECTORY / "cluster.log").open("ab") as log:
            if self.state == "stopped" and not self.is_closed:
                self.process = subprocess.Popen([sys.executable, MANAGE, "qcluster"], stdout=log, stderr=log)
                self.was_told_to_stop = False

    def stop(self) -> None:
        """Ask for a graceful stop, and return at once."""
        with self.lock:
            if self.process and self.state == "running":
                self.was_told_to_stop = True
                self.process.terminate()

    def close(self) -> None:
        self.is_closed = True
        self.stop()
        if self.process:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(30)
            self.process.kill()
