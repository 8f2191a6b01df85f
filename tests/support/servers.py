"""What every throwaway server shares: a free port on 127.0.0.1, a temporary directory and one process."""

import contextlib
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import psutil

HOST = "127.0.0.1"
PATIENCE = 90


class MissingProgram(unittest.SkipTest):
    """A server is not installed. A test that meets this is skipped, with the message as its reason."""


def find_program(name, package, *directories):
    found = shutil.which(name, path=os.pathsep.join([*map(str, directories), *os.get_exec_path(), "/usr/sbin"]))
    if found is None:
        raise MissingProgram(f"{name} is not installed (Debian's package: {package})")
    return Path(found)


def free_port():
    """Pick a port below the ephemeral range, so that no outgoing connection takes it while its server is down."""
    while True:
        port = 15_000 + secrets.randbelow(17_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind((HOST, port))
            return port


def _signal_each(processes, number):
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Server:
    """A server that runs inside a `with` block, and keeps its port and its files over restarts."""

    host = HOST
    stop_signal = signal.SIGTERM
    parent = None  # The folder in which to make its directory, in place of the system's temporary one.

    def __init__(self):
        self.port = free_port()
        self.directory = None
        self.process = None

    def prepare(self):
        """Fill the directory, before the first start."""

    def command(self):
        raise NotImplementedError

    def is_ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.host, self.port)) == 0

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *error):
        self.close()

    def start(self):
        """Start the server unless it runs, and wait until it answers."""
        if self.directory is None:
            self.directory = Path(tempfile.mkdtemp(prefix=f"paceline-{type(self).__name__.lower()}-", dir=self.parent))
            if os.geteuid() == 0:
                shutil.chown(self.directory, "nobody")
            self.prepare()
        if self.process is None:
            self.process = self._spawn(self.command())
        deadline = time.monotonic() + PATIENCE
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self._failure("did not start")
            time.sleep(0.02)

    def stop(self):
        """Shut down cleanly, closing every connection."""
        if self.process is not None:
            self.process.send_signal(self.stop_signal)
            self.process.wait(PATIENCE)
            self.process = None

    def kill(self):
        """End the server and its children at once, as a crash would."""
        if self.process is None:
            return
        children = self._suspend_and_list_children() if self.process.poll() is None else []
        self.process.kill()
        _signal_each(children, signal.SIGKILL)
        self.process.wait()
        self.process = None
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.005)

    def restart(self):
        self.stop()
        self.start()

    @contextlib.contextmanager
    def suspended(self):
        """Let the server and its children stand still, with their connections open."""
        children = self._suspend_and_list_children()
        try:
            _signal_each(children, signal.SIGSTOP)
            yield
        finally:
            _signal_each([*children, self.process], signal.SIGCONT)

    def close(self):
        """Stop the server and remove its files."""
        try:
            self.stop()
        finally:
            self.kill()
            if self.directory is not None:
                shutil.rmtree(self.directory)
                self.directory = None

    def run(self, *command):
        """Run a set-up program to its end, as the server's user."""
        if self._spawn(command).wait():
            raise self._failure("could not be set up")

    def write(self, name, text):
        """Write a file that the server's user can read, whatever the umask."""
        (self.directory / name).write_text(text)
        (self.directory / name).chmod(0o644)

    def _suspend_and_list_children(self):
        self.process.send_signal(signal.SIGSTOP)  # It must fork no child that the list misses.
        return psutil.Process(self.process.pid).children(recursive=True)

    def _spawn(self, command):
        user = "nobody" if os.geteuid() == 0 else None  # These servers refuse to run as root.
        with (self.directory / "log").open("a") as log:
            return subprocess.Popen(
                command, cwd=self.directory, user=user, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _failure(self, what):
        return RuntimeError(f"{type(self).__name__} {what}:\n{(self.directory / 'log').read_text()[-2000:]}")
