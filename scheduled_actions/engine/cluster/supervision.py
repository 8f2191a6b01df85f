"""Stops workers that overstay. It runs in the sentinel and needs no database, so deadlines hold through an outage."""

import logging
import signal
import time

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import interrupts
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.board import Board, Slot
from scheduled_actions.engine.errors import Verdict

log = Logger(__name__)
TICK = 0.1
LOOK_FOR_SUSPENDED = 1.0
SLOWEST_START = 10.0


class Supervisor:
    """Patience is counted in the sentinel's own running time, which stands still if the whole cluster is suspended."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._clock = self._looked_at = 0.0
        self._ticked_at = time.monotonic()
        self._since: dict[tuple[str, int], tuple[object, float]] = {}

    def tick(self, dispatcher: int) -> None:
        now = time.monotonic()
        self._clock += min(now - self._ticked_at, 5 * TICK)
        self._ticked_at = now
        for slot in self.board.slots:
            if slot.shift and not slot.dead:
                self._enforce_deadlines(slot, now)
        if self._clock - self._looked_at >= LOOK_FOR_SUSPENDED:
            self._looked_at = self._clock
            self._find_stuck(dispatcher)

    def _enforce_deadlines(self, slot: Slot, now: float) -> None:
        for watch in slot.watching():
            turn = watch.turn
            if not watch.verdict() and 0 < watch.deadline < now:
                watch.condemn(turn, Verdict.TIMED_OUT)
            if watch.verdict():
                self.board.dismiss(slot)
                processes.send(slot.pid, interrupts.SIGNAL)
                if now - watch.condemned_at > conf().STOP_GRACE:
                    self._kill(slot, f"job {watch.job} did not stop when asked")

    def _find_stuck(self, dispatcher: int) -> None:
        for slot in self.board.slots:
            suspended = slot.shift and not slot.dead and processes.is_suspended(slot.pid)
            if self._lasted("suspended", slot.index, suspended and slot.pid) >= conf().LEASE:
                self._kill(slot, "it has been suspended for a whole lease")
            unbegun = not slot.begun and not slot.dead and slot.shift
            if self._lasted("unbegun", slot.index, unbegun) >= SLOWEST_START:
                self._kill(slot, "it never began its task")
        if self._lasted("pulse", 0, (dispatcher, self.board.state.pulse)) >= max(4 * conf().LEASE, 120):
            log.event("dispatcher.killed", "Replacing a dispatcher that has stood still", level=logging.ERROR)
            processes.send(dispatcher, signal.SIGKILL)

    def _lasted(self, what: str, index: int, condition: object) -> float:
        """Return how long a condition has had this same true value."""
        if self._since.get((what, index), (None, 0))[0] != condition:
            self._since[what, index] = condition, self._clock
        return self._clock - self._since[what, index][1] if condition else 0

    def _kill(self, slot: Slot, reason: str) -> None:
        log.event("worker.killed", "Killing worker %d: %s", slot.pid, reason, level=logging.WARNING)
        processes.kill_offspring(processes.mark_of(self.board.cluster, slot.shift), slot.pid)
        processes.send(slot.pid, signal.SIGKILL)
