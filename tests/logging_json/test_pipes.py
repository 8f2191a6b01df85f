import contextlib
import fcntl
import json
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import psutil
import pytest

pytestmark = [pytest.mark.skipif(sys.platform != "linux", reason="only Linux locks pipes"), pytest.mark.timeout(60)]


class Writers:
    def __init__(self, reading, writing):
        self.reading = reading
        command = [sys.executable, "-m", "tests.logging_json.writers"]
        self.parent = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=writing, text=True, start_new_session=True
        )
        os.close(writing)

    def start(self, name):
        print(name, file=self.parent.stdin, flush=True)
        return int(self.parent.stdout.readline())

    def start_one_and_catch_it_writing(self):
        pid = self.start("one")
        select.select([self.reading], [], [])
        return pid

    def strike(self, pid, blow):
        """Send a signal, and wait until it has had its effect."""
        os.kill(pid, blow)
        if blow == signal.SIGUSR1:
            assert self.parent.stdout.readline() == "interrupted\n"
        else:
            while psutil.Process(pid).status() not in (psutil.STATUS_STOPPED, psutil.STATUS_ZOMBIE):
                time.sleep(0.005)

    def read(self, lines, pause=0):
        """Read until that many lines have come. Return the whole ones by message, and the number of torn ones."""
        received = bytearray()
        while lines > 0:
            start = max(len(received) - 1, 0)
            received += os.read(self.reading, 8192)
            lines -= received.count(b"}\n", start)
            time.sleep(pause)
        whole, torn = Counter(), 0
        for line in filter(None, received.splitlines()):
            try:
                whole[json.loads(line)["message"].split()[0]] += 1
            except ValueError:
                torn += 1
        return whole, torn

    def close(self):
        with self.parent, contextlib.suppress(ProcessLookupError):
            os.killpg(self.parent.pid, signal.SIGKILL)
        os.close(self.reading)


def make_pipe(kind):
    if kind == "socket":
        return [end.detach() for end in socket.socketpair()]
    reading, writing = os.pipe()
    fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 16_384)
    os.set_blocking(writing, kind != "non-blocking pipe")
    return reading, writing


@pytest.mark.parametrize("kind", ["pipe", "non-blocking pipe", "socket"])
def test_lines_stay_whole_among_processes_and_threads_with_a_slow_reader(kind):
    with contextlib.closing(Writers(*make_pipe(kind))) as writers:
        for _ in range(6):
            writers.start("many")
        assert writers.read(540, pause=0.0002) == ({"long": 270, "short": 270}, 0)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGUSR1], ids=lambda blow: blow.name)
def test_a_writer_stopped_in_mid_line_costs_the_others_no_line(blow):
    with contextlib.closing(Writers(*make_pipe("pipe"))) as writers:
        writers.strike(writers.start_one_and_catch_it_writing(), blow)
        for _ in range(3):
            writers.start("many")
        assert writers.read(270) == ({"long": 135, "short": 135}, 1)


def test_a_signal_handlers_line_waits_for_the_line_it_interrupted():
    with contextlib.closing(Writers(*make_pipe("pipe"))) as writers:
        os.kill(writers.start_one_and_catch_it_writing(), signal.SIGUSR2)
        assert writers.read(2) == ({"one": 1, "from": 1}, 0)
