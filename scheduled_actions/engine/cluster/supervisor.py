"""Stops code that is past its deadline or cancelled, and kills processes that are stuck.

It runs in the sentinel and needs no database, so deadlines hold through an outage.
"""

import logging
import signal
import time

from scheduled_actions.conf import conf
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.sentinel_log import SentinelLog
from scheduled_actions.engine.cluster.shared_state import SharedState, WorkerState
from scheduled_actions.engine.errors import StopReason
from scheduled_actions.engine.execution import interrupts

TICK = 0.1
LONGEST_TICK = 5 * TICK  # For any longer time between two ticks, the sentinel was not running.
LOOK_FOR_STUCK_EVERY = 1.0
SLOWEST_START = 10.0  # The seconds in which a worker must pick up a task that was sent to it.
LONGEST_GIL_HOLD = 5.0  # The seconds for which an abandoned thread may keep all others of its worker from running.


class Supervisor:
    """Deadlines, and how long a process has been stuck, count only the time for which the sentinel was running.

    Otherwise a cluster that was suspended as a whole, as on a laptop, would stop its work when it resumed.
    """

    def __init__(self, shared: SharedState, log: SentinelLog) -> None:
        self.shared, self._log = shared, log
        self._running_time = self._checked_at = 0.0
        self._ticked_at = time.monotonic()
        self._since: dict[tuple[str, int], tuple[object, float]] = {}

    def tick(self, dispatcher: int) -> None:
        now = time.monotonic()
        suspended_for = max(now - self._ticked_at - LONGEST_TICK, 0)
        self._running_time += now - self._ticked_at - suspended_for
        self._ticked_at = now
        for worker in self.shared.workers:
            if worker.shift and not worker.dead:
                self._enforce_deadlines(worker, now, suspended_for)
        if self._running_time - self._checked_at >= LOOK_FOR_STUCK_EVERY:
            self._checked_at = self._running_time
            self._kill_stuck_processes(dispatcher)

    def _enforce_deadlines(self, worker: WorkerState, now: float, suspended_for: float) -> None:
        for thread in worker.running_threads():
            if suspended_for:
                thread.extend_deadline(suspended_for)
            run_number = thread.run_number
            if not thread.stop_reason() and thread.is_overdue(now):
                thread.request_stop(run_number, StopReason.TIMED_OUT)
            if not thread.stop_reason():
                continue
            self.shared.ask_to_end_shift(worker)
            if on_main_thread := thread.job == worker.threads[0].job:
                processes.send(worker.pid, interrupts.SIGNAL)
            if thread.is_abandoned() and (on_main_thread or not self._is_ending_other_jobs(worker)):
                self._kill(worker, f"job {thread.job} did not stop when asked")

    def _is_ending_other_jobs(self, worker: WorkerState) -> bool:
        frozen_for = self._lasted("same tick", worker.index, (worker.shift, worker.watchdog_ticks))
        return not worker.only_stuck_jobs_left and frozen_for < LONGEST_GIL_HOLD

    def _kill_stuck_processes(self, dispatcher: int) -> None:
        for worker in self.shared.workers:
            suspended = worker.shift and not worker.dead and processes.is_suspended(worker.pid)
            if self._lasted("suspended", worker.index, suspended and worker.pid) >= conf().LEASE:
                self._kill(worker, "it has been suspended for a whole lease")
            unbegun = not worker.begun and not worker.dead and worker.shift
            if self._lasted("unbegun", worker.index, unbegun) >= SLOWEST_START:
                self._kill(worker, "it never began its task")
        if self._lasted("same pass", 0, (dispatcher, self.shared.status.last_pass_at)) >= max(4 * conf().LEASE, 120):
            self._log.event("dispatcher.killed", "Replacing a dispatcher that has stood still", level=logging.ERROR)
            processes.send(dispatcher, signal.SIGKILL)

    def _lasted(self, what: str, index: int, condition: object) -> float:
        """Return how long a condition has had this same true value."""
        if self._since.get((what, index), (None, 0))[0] != condition:
            self._since[what, index] = condition, self._running_time
        return self._running_time - self._since[what, index][1] if condition else 0

    def _kill(self, worker: WorkerState, reason: str) -> None:
        processes.send(worker.pid, signal.SIGSTOP)  # Or it could begin other work during the search for its children.
        self._log.event("worker.killed", "Killing worker %d: %s", worker.pid, reason, level=logging.WARNING)
        processes.kill_marked(processes.mark_of(self.shared.cluster, worker.shift), worker.pid)
        processes.send(worker.pid, signal.SIGKILL)
