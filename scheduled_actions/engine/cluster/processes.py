"""What the engine needs from the operating system about processes. Linux-only calls are guarded here."""

import ctypes
import os
import posix
import resource
import signal
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

MARK = "PACELINE_JOB"  # An environment variable that all a job's processes inherit, so that even daemons can be found.
PR_SET_PDEATHSIG = 1
OPEN_FILES = 10_240

_libc = ctypes.CDLL(None)
_mark_entry = ctypes.create_string_buffer(100)


def die_with_parent(number: int = signal.SIGKILL) -> None:
    if sys.platform == "linux":
        _libc.prctl(PR_SET_PDEATHSIG, number)


def allow_many_sockets() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < OPEN_FILES:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES if hard < 0 else min(OPEN_FILES, hard), hard))


@cache
def machine() -> str:
    """Name the space in which our process ids are valid, or return "" where that cannot be known."""
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    except OSError:
        return ""


def status(pid: int) -> str:
    try:
        return psutil.Process(pid).status()
    except psutil.NoSuchProcess:
        # A process of another user may be hidden from us, and still answer a signal.
        return psutil.STATUS_RUNNING if psutil.pid_exists(pid) else psutil.STATUS_DEAD
    except psutil.Error:
        return psutil.STATUS_RUNNING


def is_gone(pid: int) -> bool:
    return status(pid) in (psutil.STATUS_DEAD, psutil.STATUS_ZOMBIE)


def is_suspended(pid: int) -> bool:
    return status(pid) == psutil.STATUS_STOPPED


def send(pid: int, number: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def mark_of(*parts: int) -> str:
    """Return the mark of a cluster, of one of its shifts, or of a shift's job. Each begins with the one before."""
    return "".join(f"{part}:" for part in parts)


def mark_children(mark: str) -> None:
    """Mark the processes that start from now on. Setting `os.environ` would leak: libc keeps each value for ever."""
    _mark_entry.value = f"{MARK}={mark}".encode()
    _libc.putenv(_mark_entry)
    posix.environ[MARK.encode()] = mark.encode()  # What `os.environ` reads.


def kill_marked(mark: str, parent: int | None = None) -> None:
    """Kill this parent's descendants, and every process that inherited this mark."""
    for _ in range(10):  # One of them may fork while we look.
        found = {process for process in psutil.process_iter() if _is_marked(process, mark)}
        if parent:
            with suppress(psutil.Error):
                found.update(psutil.Process(parent).children(recursive=True))
        if not (pids := [process.pid for process in found if not is_gone(process.pid)]):
            return
        for pid in pids:
            with suppress(PermissionError):
                send(pid, signal.SIGKILL)


def _is_marked(process: psutil.Process, mark: str) -> bool:
    try:
        return process.uids().real == os.getuid() and process.environ().get(MARK, "").startswith(mark)
    except (psutil.Error, OSError):
        return False
