"""Run a site's background work inside its tests, with no cluster: `drain` and `advance`."""

import inspect
import os
import signal
import threading
import time
import unittest
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import TypeVar

from django.db import DatabaseError, connection, transaction

from scheduled_actions.batches import joining
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    CodeMissing,
    Interrupted,
    Job,
    Shift,
    StopReason,
    bulk,
    claiming,
    clock,
    lanes,
    pruning,
    registry,
)
from scheduled_actions.engine.execution import interrupts
from scheduled_actions.engine.jobs.pending import PendingWork, PendingWorkQuery
from scheduled_actions.engine.models import MissingCode
from scheduled_actions.triggers.options import to_moment

__all__ = ["advance", "drain", "now", "start_cluster"]

T = TypeVar("T")
MOST_JOBS_AT_ONE_MOMENT = 1_000_000
now = clock.now


def drain(*, raise_errors: bool = True) -> None:
    """Run everything that is due, here and now. The first error in user code is raised, once it is recorded."""
    with _Run(raise_errors).going() as run:
        run.drain()


def advance(duration: Duration | datetime, *, raise_errors: bool = True) -> None:
    """Move the engine's clock on, by a duration or to a moment, running what falls due on the way."""
    with _Run(raise_errors).going() as run:
        span = to_moment(duration, "duration") - clock.now() if isinstance(duration, datetime) else duration
        end = round(clock.time() + to_seconds(span, "duration"), 6)
        while (upcoming := run.drain()) <= end:
            _clock.stopped_at = upcoming
        _clock.stopped_at = end
        pruning.prune()


def start_cluster() -> None:
    """Do what a starting cluster does: sync the schedules declared in code, then send `cluster_started`."""
    for start in registry.on_cluster_start:
        start()


class _TestClock:
    """Stands still while work runs, so that timings come out exact, and runs on between calls."""

    def __init__(self) -> None:
        self.ahead = 0.0
        self.stopped_at: float | None = None
        self.test = ""

    def __call__(self) -> float:
        return clock.real_time() + self.ahead if self.stopped_at is None else self.stopped_at

    def __bool__(self) -> bool:
        """Say whether it still stands in, which the engine asks before each reading. It ends with its pytest test."""
        if self.stopped_at is None and self.test != _pytest_test():
            self.reset()
            return False
        return True

    def stop(self) -> None:
        self.stopped_at = round(clock.time(), 6)
        if clock.stand_in is None:
            clock.stand_in, self.test = self, _pytest_test()
            self._reset_after_unittest()

    def resume(self) -> None:
        self.ahead, self.stopped_at = max((self.stopped_at or 0) - clock.real_time(), 0), None

    def reset(self) -> None:
        clock.stand_in, self.ahead = None, 0

    def _reset_after_unittest(self) -> None:
        frame = inspect.currentframe()
        while frame := frame and frame.f_back:
            if isinstance(case := frame.f_locals.get("self"), unittest.TestCase):
                case.addCleanup(self.reset)
                return
            if isinstance(cls := frame.f_locals.get("cls"), type) and issubclass(cls, unittest.TestCase):
                cls.addClassCleanup(self.reset)
                return


def _pytest_test() -> str:
    return os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]


_clock = _TestClock()


class _Run:
    def __init__(self, raise_errors: bool) -> None:
        self.raise_errors = raise_errors
        self.cluster = claiming.new_token()
        self.pending = PendingWorkQuery(self.cluster, {})
        self.errors: list[BaseException] = []
        self.jobs = 0
        self.next_look = float("inf")
        self.unchanged: PendingWork | None = None  # What was last found, if nothing has run since.

    @contextmanager
    def going(self) -> Iterator["_Run"]:
        if _clock.stopped_at is not None:
            raise RuntimeError("drain() and advance() cannot be called from the work that they run.")
        _clock.stop()
        try:
            with joining.acting_as(None):  # The work is no part of a batch's block that the test is in.
                yield self
        finally:
            _clock.resume()
        bulk.delete(MissingCode.objects.filter(cluster=self.cluster))

    def drain(self) -> float:
        """Run all that is due, and return the next time at which anything is."""
        limit = self.jobs + MOST_JOBS_AT_ONE_MOMENT
        while True:
            before, self.next_look = self.jobs, float("inf")
            found, self.unchanged = self.unchanged or self.pending.run(), None
            for timer, moment in found.timers:
                if moment <= clock.time():
                    self.jobs += timer.fire()
                else:
                    self.next_look = min(self.next_look, moment)
            for name in found.lanes if self.jobs == before else ():
                _TestShift(lanes.named(name), self, limit).serve()
                if self.errors:
                    raise self.errors[0]
            if self.jobs == before:
                if not found.lanes and all(moment > clock.time() for _, moment in found.timers):
                    self.unchanged = found
                return self.next_look


@contextmanager
def _protecting_the_tests_transaction() -> Iterator[None]:
    """Let code that expects autocommit hit a database error without breaking the transaction that a test runs in."""
    savepoint = connection.savepoint() if connection.in_atomic_block else None
    try:
        yield
    except (DatabaseError, Interrupted):
        if savepoint:
            transaction.set_rollback(False)
            transaction.savepoint_rollback(savepoint)
        raise
    finally:
        if savepoint:
            transaction.savepoint_commit(savepoint)


class _TestShift(Shift):
    offline = True
    recorded_errors = USER_ERRORS  # Ctrl-C, and a test runner's own exceptions, must reach the test runner.

    def __init__(self, lane: lanes.Lane, run: _Run, limit: int) -> None:
        super().__init__(lane, run.cluster, claiming.new_token())
        self.run, self.limit = run, limit

    @property
    def active(self) -> bool:
        if self.run.jobs > self.limit:
            raise RuntimeError("The work never ends: it keeps making more work that is due at once.")
        return not self.run.errors

    def wait_for_work(self) -> bool:
        return False

    def waits_for_database(self) -> bool:
        return False

    def look_again_at(self, moment: float) -> None:
        self.run.next_look = min(self.run.next_look, round(moment + 1e-6, 6))

    def retry_until_connected(self, work: Callable[[], T]) -> T:
        return work()

    def run_user_code(
        self, job: ClaimedJob, code: Callable[[], T], timeout: float | None, *, cancellable: bool = False
    ) -> T:
        with _protecting_the_tests_transaction():
            # Only a timeout that the site chose applies: a default one would end a session in the debugger.
            can_signal = hasattr(signal, "pthread_kill") and threading.current_thread() is threading.main_thread()
            if timeout and cancellable and can_signal:
                return self._within(timeout, code)
            return code()

    def _within(self, timeout: float, code: Callable[[], T]) -> T:
        deadline = time.monotonic() + timeout
        alarm = threading.Timer(timeout, signal.pthread_kill, [threading.get_ident(), interrupts.SIGNAL])
        previous = signal.signal(interrupts.SIGNAL, interrupts.on_signal)
        alarm.start()
        try:
            return interrupts.interruptible(
                code, lambda: StopReason(StopReason.TIMED_OUT * (time.monotonic() >= deadline))
            )
        finally:
            alarm.cancel()
            alarm.join()
            signal.signal(interrupts.SIGNAL, previous)

    def was_stopped(self, job: ClaimedJob) -> bool:
        return Job.objects.filter(pk=job.id, cancelled=True).exists()

    def note_progress(self) -> None:
        self.run.jobs += 1

    def report_error(self, error: BaseException) -> None:
        if self.run.raise_errors and not isinstance(error, Interrupted | CodeMissing):
            self.run.errors.append(error)
