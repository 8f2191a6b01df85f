"""The memory that a cluster's processes share. It has no lock, since a process that is killed would never release it.

Times in it are `time.monotonic()`, which is the same in every process of a machine.
"""

import ctypes
import mmap
import threading
import time
from typing import Any

from scheduled_actions.conf import MOST_HANDLER_THREADS, SPARE_HANDLER_THREADS, conf
from scheduled_actions.engine.cluster.wakeup import Wakeup
from scheduled_actions.engine.errors import StopReason

SITE = "site"  # In place of a lane's name: one of the site's own django-q2 tasks.


class ThreadState(ctypes.Structure):
    """The user code that one thread of a worker is running, and whether another process has asked it to stop.

    A request to stop names the run that it is meant for. Otherwise one that came just after a job had ended would
    stop the thread's next job.
    """

    _fields_ = [
        ("job", ctypes.c_int64),  # 0 while it runs no user code.
        ("claim", ctypes.c_int64),
        ("run_number", ctypes.c_int64),  # Goes up each time that the thread enters user code.
        ("ident", ctypes.c_uint64),
        ("timeout", ctypes.c_double),
        ("deadline", ctypes.c_double),  # 0 for none.
        ("extension", ctypes.c_double),  # Seconds to add to the deadline, for which the code waited for the database.
        ("extension_for", ctypes.c_int64),  # A run number.
        ("cancellable", ctypes.c_bool),
        ("stop_requested_for", ctypes.c_int64),  # A run number.
        ("stop_requested_at", ctypes.c_double),
        ("reason", ctypes.c_int8),
    ]

    def begin(self, job: int, timeout: float | None) -> None:
        self.run_number += 1
        self.ident, self.timeout = threading.get_ident(), timeout or 0
        self.reset_deadline()
        self.job = job  # Last, so that no reader sees this job with the deadline of the one before.

    def end(self) -> None:
        self.job = 0

    def reset_deadline(self) -> None:
        self.deadline = self.timeout and time.monotonic() + self.timeout

    def extend_deadline(self, seconds: float) -> None:
        run_number = self.run_number
        self.extension, self.extension_for = seconds + self._extension(), run_number

    def _extension(self) -> float:
        return float(self.extension) if self.extension_for == self.run_number else 0

    def is_overdue(self, now: float) -> bool:
        return bool(0 < self.deadline < now - self._extension())

    def request_stop(self, run_number: int, stop_reason: StopReason) -> None:
        self.reason, self.stop_requested_at = stop_reason, time.monotonic()
        self.stop_requested_for = run_number

    def stop_reason(self) -> StopReason:
        return StopReason(self.reason) if self.stop_requested_for == self.run_number else StopReason.NONE

    def is_abandoned(self) -> bool:
        """Say whether the code was asked to stop, and its time for doing so is over."""
        was_asked = self.stop_requested_for == self.run_number
        return bool(was_asked and time.monotonic() - self.stop_requested_at > conf().STOP_GRACE)


class WorkerState(ctypes.Structure):
    """One place in the pool of workers. A process that replaces a dead worker takes over its place.

    The dispatcher assigns it a task, the worker clears that when it is done, and the sentinel marks it dead.
    """

    _fields_ = [
        ("index", ctypes.c_int),
        ("pid", ctypes.c_int),
        ("ready", ctypes.c_bool),  # The process waits for a task.
        ("shift", ctypes.c_int64),  # The token of its present task, or 0.
        ("lane_name", ctypes.c_char * 16),
        ("site_task", ctypes.c_int64),  # The task's row in django-q2's queue, if it is one of the site's own.
        ("since", ctypes.c_double),  # When the task was assigned.
        ("begun", ctypes.c_bool),  # The process has received the task.
        ("busy_since", ctypes.c_double),  # 0 while the shift could take on more.
        ("cpu_bound_at", ctypes.c_double),  # When the shift last ran a job that hardly waited for anything.
        ("notified", ctypes.c_bool),  # Its lane may have new jobs.
        ("ending", ctypes.c_bool),  # The shift has been asked to claim no more.
        ("isolated", ctypes.c_bool),  # It has a job that must run with no other in the cluster.
        ("only_stuck_jobs_left", ctypes.c_bool),  # Killing it would harm no job but those of abandoned threads.
        ("watchdog_ticks", ctypes.c_int64),  # Stands still while a thread keeps the GIL.
        ("dead", ctypes.c_bool),  # Until the dispatcher has rescued its jobs.
        ("session", ctypes.c_int64),  # The database server's id for the main thread's connection.
        ("extra_threads", ctypes.c_int),  # How many of `threads` are in use, after the main thread's.
        ("threads", ThreadState * (1 + MOST_HANDLER_THREADS + SPARE_HANDLER_THREADS)),
    ]

    extra_threads: int

    @property
    def lane(self) -> str:
        return str(self.lane_name.decode())

    @property
    def free(self) -> bool:
        return bool(self.ready and not self.shift and not self.dead)

    def running_threads(self) -> list[ThreadState]:
        """Return the threads that are in user code."""
        return [thread for thread in self.threads[: 1 + self.extra_threads] if thread.job] if self.shift else []

    def running_thread(self, ident: int) -> ThreadState | None:
        return next((thread for thread in self.running_threads() if thread.ident == ident), None)

    def assign(self, lane: str, token: int, site_task: int) -> None:
        for thread in self.threads[: 1 + self.extra_threads]:
            thread.end()
        self.lane_name, self.site_task, self.extra_threads = lane.encode(), site_task, 0
        self.begun = self.ending = self.isolated = self.only_stuck_jobs_left = False
        self.since = self.busy_since = time.monotonic()
        self.cpu_bound_at = 0.0
        self.shift = token  # Last, so that no reader sees this task with the fields of the one before.


class ClusterStatus(ctypes.Structure):
    _fields_ = [
        ("last_pass_at", ctypes.c_double),  # When the dispatcher last began a pass.
        ("lease_until", ctypes.c_double),  # Past this, other clusters may take our jobs, so workers claim none.
        ("reincarnations", ctypes.c_int64),  # How many children the sentinel has replaced.
        ("started", ctypes.c_bool),  # The apps' start-up hooks have run.
        ("clusters_changed", ctypes.c_bool),  # A cluster has come or gone, and the apps have not been told yet.
        ("maintenance_at", ctypes.c_double),  # When the next maintenance shift is due.
        # The stages of a stop, in order:
        ("stopping", ctypes.c_bool),
        ("dispatch_stopped", ctypes.c_bool),  # The dispatcher has seen `stopping`, and hands out nothing more.
        ("work_ended", ctypes.c_bool),  # No worker has a task any more.
        ("dispatcher_done", ctypes.c_bool),  # It has deleted the cluster's row, and may exit.
    ]


class SharedState:
    """Made before the first fork, so that every process of the cluster inherits it."""

    def __init__(self, cluster: int, name: str, workers: int) -> None:
        self.cluster, self.name = cluster, name
        self.status: ClusterStatus = _in_shared_memory(ClusterStatus)
        self.workers: list[WorkerState] = list(_in_shared_memory(WorkerState * workers))
        for index, worker in enumerate(self.workers):
            worker.index = index
        self.wakeups = [Wakeup() for _ in self.workers]
        self.dispatcher_wakeup = Wakeup()

    def session_tag(self, worker: WorkerState) -> int:
        """Return what marks the database sessions of one worker, as `cluster` marks those of every process."""
        return self.cluster + 1 + worker.index

    def isolated_workers(self) -> list[WorkerState]:
        return [worker for worker in self.workers if worker.isolated and worker.shift and not worker.dead]

    def notify(self, worker: WorkerState) -> None:
        worker.notified = True
        self.wakeups[worker.index].send()

    def ask_to_end_shift(self, worker: WorkerState) -> None:
        worker.ending = True
        self.notify(worker)

    def waiting_worker(self, lane: str) -> WorkerState | None:
        """Return a worker whose shift of this lane could take on more."""
        name = lane.encode()
        for worker in self.workers:
            if worker.shift and worker.lane_name == name and not (worker.busy_since or worker.ending or worker.dead):
                return worker
        return None

    def wake_lane(self, lane: str) -> bool:
        """Wake a waiting shift of this lane and return True, or else wake the dispatcher."""
        if worker := self.waiting_worker(lane):
            worker.busy_since = time.monotonic()
            self.notify(worker)
        else:
            self.dispatcher_wakeup.send()
        return worker is not None


def _in_shared_memory(kind: Any) -> Any:
    return kind.from_buffer(mmap.mmap(-1, ctypes.sizeof(kind)))
