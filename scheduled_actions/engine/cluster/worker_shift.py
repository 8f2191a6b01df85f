"""A shift in a cluster's worker."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from django.db import connection

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, db
from scheduled_actions.engine.cluster import child, connections, processes
from scheduled_actions.engine.cluster.shared_state import ThreadState, WorkerState
from scheduled_actions.engine.db import sessions
from scheduled_actions.engine.errors import Interrupted
from scheduled_actions.engine.execution import interrupts, lanes, reporting
from scheduled_actions.engine.execution.retry import Retry
from scheduled_actions.engine.execution.shift import Shift
from scheduled_actions.engine.jobs import waking
from scheduled_actions.engine.jobs.queue import ClaimedJob
from scheduled_actions.engine.models import Throughput

T = TypeVar("T")
log = Logger(__name__)
IDLE = 5.0  # The seconds without work after which a shift ends.
REPORT_EVERY = 5.0
BACK_OFF = Retry(delay=0.02, max_delay=2, jitter=1)


def serve(lane: str, uses_too_much_memory: Callable[[], bool]) -> None:
    """Work one shift. Whatever it still holds when it ends, the dispatcher rescues."""
    shift = WorkerShift(lanes.named(lane), uses_too_much_memory)
    waking.serving = lane
    try:
        shift.serve()
        shift.report_throughput()
    except Exception:
        log.event("shift.failed", "A shift of the %s lane failed", lane, level=logging.ERROR, exc_info=True)
        shift.child.needs_replacing = True
        time.sleep(0.5)  # Or else a fault that repeats would have workers forked as fast as they can be.
    finally:
        waking.serving = None
        os.environ.pop(processes.MARK, None)


class WorkerShift(Shift):
    def __init__(self, lane: lanes.Lane, uses_too_much_memory: Callable[[], bool]) -> None:
        self.child = child.current()
        assert self.child.worker
        self.worker: WorkerState = self.child.worker
        super().__init__(lane, self.child.shared.cluster, self.worker.shift)
        self.wakeup = self.child.shared.wakeups[self.worker.index]
        self._status = self.child.shared.status
        self._main_thread: ThreadState = self.worker.threads[0]
        self._mark = processes.mark_of(self.cluster, self.token)
        self._uses_too_much_memory = uses_too_much_memory
        self._has_worked = False
        self._worked_at = self._reported_at = time.monotonic()
        self._throughput: Throughput | None = None
        self._counts = [0, 0, 0.0]

    @property
    def active(self) -> bool:
        now = time.monotonic()
        if now - self._reported_at > REPORT_EVERY:
            self.report_throughput()
            if self._uses_too_much_memory():
                self.worker.ending = True
        told_to_end = self.worker.ending or self._status.stopping or self.child.needs_replacing
        return not told_to_end and now < self._status.lease_until

    @property
    def idle(self) -> bool:
        return time.monotonic() - self._worked_at > IDLE

    def note_progress(self) -> None:
        self._worked_at, self._has_worked = time.monotonic(), True

    def note_cpu_bound(self) -> None:
        self.worker.cpu_bound_at = time.monotonic()

    def wait_for_work(self) -> bool:
        while self.active and not self.idle:
            self.wait(1)
            if self.take_news():
                return True
        return False

    def wait(self, seconds: float, *, spare: bool = True) -> None:
        """Sleep until woken. A shift with capacity to spare is the one to be told of new work."""
        if spare:
            self.worker.busy_since = 0
        self.wakeup.wait(seconds)
        self.worker.busy_since = self.worker.busy_since or time.monotonic()

    def wake(self) -> None:
        self.wakeup.send()

    def rank(self) -> tuple[int, int]:
        workers, name = self.child.shared.workers, self.worker.lane_name
        peers = [each for each in workers if each.shift and each.lane_name == name and not (each.ending or each.dead)]
        return sum(worker.index < self.worker.index for worker in peers), len(peers)

    def tidy_connections(self) -> None:
        connections.tidy()

    def retire_worker(self) -> None:
        self.child.needs_replacing = True

    def give_up_on_stuck_threads(self) -> None:
        if not self.worker.only_stuck_jobs_left:
            reporting.flush()
        self.worker.only_stuck_jobs_left = True

    def isolate(self, jobs: Sequence[ClaimedJob]) -> bool:
        shared, self.worker.isolated = self.child.shared, True
        if len(shared.isolated_workers()) > 1:
            self.worker.isolated, self.worker.ending = False, True
            self.release(jobs)
            return False
        # Long work is not waited for. If the cluster dies with it, that death is not counted.
        deadline = time.monotonic() + conf().LEASE / 3
        while time.monotonic() < deadline:
            if not (others := [each for each in shared.workers if each.shift and each.index != self.worker.index]):
                break
            for other in others:
                shared.ask_to_end_shift(other)
            time.sleep(0.05)
        return True

    def end_isolation(self) -> None:
        self.worker.isolated = False

    def take_news(self) -> bool:
        if news := bool(self.worker.notified):
            self.worker.notified = False
        return news

    def retry_until_connected(self, work: Callable[[], T]) -> T:
        # A shift that has worked may hold a result, which a stop must not throw away.
        return self.child.watchdog.retry_until_connected(work, may_give_up=not self._has_worked)

    def recover(self, error: BaseException, tries: int) -> None:
        log.event("transaction.retried", "Trying again: %s", error, level=logging.WARNING)
        # An outage is not the code's fault, so its deadline waits too.
        thread = self.worker.running_thread(threading.get_ident()) or ThreadState()
        if thread.stop_reason():
            raise Interrupted(thread.stop_reason())
        thread.deadline = 0
        try:
            time.sleep(BACK_OFF.wait_after(max(tries, 1)))  # Transactions that all try again at once deadlock again.
            connections.close_broken_others()
            if not self.child.watchdog.timed(lambda: connection.connection is not None and connection.is_usable()):
                db.discard_connection()
                self.retry_until_connected(lambda: connection.ensure_connection())
        finally:
            thread.reset_deadline()

    def run_user_code(
        self, job: ClaimedJob, code: Callable[[], T], timeout: float | None, *, cancellable: bool = False
    ) -> T:
        thread, mark = self._main_thread, f"{self._mark}{job.id}:"
        processes.mark_children(mark)
        self.worker.session = sessions.id_of(connection) or 0
        thread.cancellable, thread.claim = cancellable, job.claim
        thread.begin(job.id, timeout)
        try:
            return interrupts.interruptible(code, thread.stop_reason)
        except Interrupted:
            self._clean_up(mark)
            raise
        finally:
            thread.end()
            connections.tidy()
            self.note_progress()

    def _clean_up(self, mark: str) -> None:
        """Make sure that all of the interrupted code has stopped. If a thread goes on, the sentinel kills us."""
        self.child.needs_replacing = True
        processes.kill_marked(mark, os.getpid())
        db.discard_connection()
        for thread in threading.enumerate():
            # An executor's idle thread never ends by itself, and runs nothing.
            if not (thread.daemon or thread is threading.main_thread() or thread.name.startswith("ThreadPoolExecutor")):
                thread.join()

    def was_stopped(self, job: ClaimedJob) -> bool:
        return self._main_thread.job == job.id and bool(self._main_thread.stop_reason())

    def add_thread(self) -> ThreadState:
        self.worker.extra_threads += 1
        thread: ThreadState = self.worker.threads[self.worker.extra_threads]
        return thread

    def count(self, *, succeeded: int = 0, failed: int = 0, waited: float = 0) -> None:
        counts = self._counts
        counts[0] += succeeded
        counts[1] += failed
        counts[2] += max(waited, 0)

    def report_throughput(self) -> None:
        self._reported_at = time.monotonic()
        (succeeded, failed, waited), self._counts = self._counts, [0, 0, 0.0]
        if succeeded or failed:
            minute = self.retry_until_connected(clock.now).replace(second=0, microsecond=0)
            if not self._throughput or self._throughput.minute != minute:
                self._throughput = Throughput(minute=minute, lane=self.lane.name)
            row = self._throughput
            row.succeeded += int(succeeded)
            row.failed += int(failed)
            row.waited += waited
            self.retry_until_connected(row.save)
