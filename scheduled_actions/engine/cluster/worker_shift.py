"""A shift in a cluster's worker."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from django.db import connection

from logging_json import Logger
from scheduled_actions.engine import clock, db, interrupts, lanes, statements, waking
from scheduled_actions.engine.cluster import connections, member, processes
from scheduled_actions.engine.cluster.board import Slot, Watch
from scheduled_actions.engine.errors import Interrupted
from scheduled_actions.engine.models import Throughput
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift

T = TypeVar("T")
log = Logger(__name__)
IDLE = 5.0  # The seconds without work after which a shift ends.
REPORT_EVERY = 5.0
BACK_OFF = Retry(delay=0.02, max_delay=2, jitter=1)
BRISK_SHIFTS = os.cpu_count() or 1  # Past this many, shifts of quick jobs only get in each other's way.


def serve(lane: str, is_overgrown: Callable[[], bool]) -> None:
    """Work one shift. Whatever it still holds when it ends, the dispatcher rescues."""
    shift = WorkerShift(lanes.named(lane), is_overgrown)
    waking.serving = lane
    try:
        shift.lane.serve(shift)
        shift.report_throughput()
    except Exception:
        log.event("shift.failed", "A shift of the %s lane failed", lane, level=logging.ERROR, exc_info=True)
        shift.member.spent = True
        time.sleep(0.5)  # A fault that repeats must not become a storm of forks.
    finally:
        waking.serving = None
        os.environ.pop(processes.MARK, None)


class WorkerShift(Shift):
    def __init__(self, lane: lanes.Lane, is_overgrown: Callable[[], bool]) -> None:
        self.member = member.current()
        assert self.member.slot
        self.slot: Slot = self.member.slot
        super().__init__(lane, self.member.board.cluster, self.slot.shift)
        self.bell = self.member.board.bells[self.slot.index]
        self._state = self.member.board.state
        self._watch: Watch = self.slot.watches[0]
        self._mark = processes.mark_of(self.cluster, self.token)
        self._is_overgrown = is_overgrown
        self._worked_at = self._reported_at = time.monotonic()
        self._throughput: Throughput | None = None
        self._counts = [0, 0, 0.0]

    @property
    def active(self) -> bool:
        now = time.monotonic()
        if now - self._reported_at > REPORT_EVERY:
            self.report_throughput()
            if self._is_overgrown():
                self.slot.leave = True
        return not (self.slot.leave or self._state.stopping or self.member.spent) and now < self._state.vouched_until

    @property
    def idle(self) -> bool:
        return time.monotonic() - self._worked_at > IDLE

    def worked(self) -> None:
        self._worked_at = time.monotonic()

    def was_brisk(self) -> None:
        if (now := time.monotonic()) - self.slot.busy_since > self.lane.patience / 4:
            shifts = sum(bool(slot.shift) and slot.lane == self.lane.name for slot in self.member.board.slots)
            if shifts >= BRISK_SHIFTS:
                self.slot.busy_since = now

    def rest(self) -> bool:
        while self.active and not self.idle:
            self.wait(1)
            if self.take_news():
                return True
        return False

    def wait(self, seconds: float, *, spare: bool = True) -> None:
        """Sleep until the bell rings. A shift with capacity to spare is the one to be told of new work."""
        if spare:
            self.slot.busy_since = 0
        self.bell.wait(seconds)
        self.slot.busy_since = self.slot.busy_since or time.monotonic()

    def take_news(self) -> bool:
        if news := bool(self.slot.news):
            self.slot.news = False
        return news

    def persist(self, work: Callable[[], T]) -> T:
        return self.member.watchdog.persist(work)

    def recover(self, error: Exception, tries: int) -> None:
        log.event("transaction.retried", "Trying a transaction again: %s", error, level=logging.WARNING)
        # An outage is not the code's fault, so its deadline waits too.
        watch = next((watch for watch in self.slot.watching() if watch.thread == threading.get_ident()), Watch())
        watch.deadline = 0
        try:
            time.sleep(BACK_OFF.wait_after(max(tries, 1)))  # Rivals that all try again at once deadlock again.
            if not self.member.watchdog.timed(lambda: connection.connection is not None and connection.is_usable()):
                db.discard_connection()
                self.persist(lambda: connection.ensure_connection())
        finally:
            watch.wind_up()

    def guard(self, job: Claimed, code: Callable[[], T], timeout: float | None, *, cancellable: bool = False) -> T:
        watch, mark = self._watch, f"{self._mark}{job.id}:"
        processes.hand_down(mark)
        session = statements.session()
        self.slot.session = session.id if session else 0
        watch.cancellable, watch.claim = cancellable, job.claim
        watch.begin(job.id, timeout)
        try:
            return interrupts.interruptible(code, watch.verdict)
        except Interrupted:
            self._clean_up(mark)
            raise
        finally:
            watch.job = 0
            connections.tidy()
            self.worked()

    def _clean_up(self, mark: str) -> None:
        """Make sure that all of the interrupted code has stopped. If it does not, the sentinel's kill is coming."""
        self.member.spent = True
        processes.kill_offspring(mark, os.getpid())
        db.discard_connection()
        for thread in threading.enumerate():
            # An executor's idle thread never ends by itself, and runs nothing.
            if not (thread.daemon or thread is threading.main_thread() or thread.name.startswith("ThreadPoolExecutor")):
                thread.join()

    def was_stopped(self, job: Claimed) -> bool:
        return self._watch.job == job.id and bool(self._watch.verdict())

    def watch_for_thread(self) -> Watch:
        """Return a watch for one more thread that runs user code. Past its deadline, the worker is killed."""
        self.slot.threads += 1
        watch: Watch = self.slot.watches[self.slot.threads]
        return watch

    def count(self, *, succeeded: int = 0, failed: int = 0, waited: float = 0) -> None:
        counts = self._counts
        counts[0] += succeeded
        counts[1] += failed
        counts[2] += max(waited, 0)

    def report_throughput(self) -> None:
        self._reported_at = time.monotonic()
        (succeeded, failed, waited), self._counts = self._counts, [0, 0, 0.0]
        if succeeded or failed:
            minute = self.persist(clock.now).replace(second=0, microsecond=0)
            if not self._throughput or self._throughput.minute != minute:
                self._throughput = Throughput(minute=minute, lane=self.lane.name)
            row = self._throughput
            row.succeeded += int(succeeded)
            row.failed += int(failed)
            row.waited += waited
            self.persist(row.save)
