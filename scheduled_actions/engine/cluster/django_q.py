"""All contact with django-q2's internals, whose version `pyproject.toml` bounds.

Its worker, pusher and monitor run unchanged. What they wait on (queues, timers, events) is replaced, because each of
its own holds a lock that a killed process never gives back.
"""

import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from multiprocessing import connection as pipes
from multiprocessing.sharedctypes import RawArray
from types import SimpleNamespace
from typing import Any

from django.db import Error
from django.utils import timezone
from django_q import cluster as stock
from django_q.conf import Conf
from django_q.scheduler import scheduler
from django_q.signing import SignedPackage
from django_q.status import Stat
from django_q.worker import rss_check, worker

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import claiming, lanes, membership
from scheduled_actions.engine.cluster import member, processes, worker_shift
from scheduled_actions.engine.cluster.board import SITE, Board, Slot
from scheduled_actions.engine.cluster.mailbox import Mailbox
from scheduled_actions.engine.cluster.supervision import TICK, Supervisor
from scheduled_actions.engine.cluster.upkeep import UpkeepLane
from scheduled_actions.engine.interrupts import STOP_SIGNALS

log = Logger(__name__)
STOP = "STOP"
LANE = "paceline_lane"
IDLE_TIMER, RECYCLED_TIMER = -1, -2
STOP_PATIENCE = 5.0


def shift(lane: str) -> None:
    with job_context(""):  # A shift's own task id would only mislead, on the lines of its jobs.
        worker_shift.serve(lane, rss_check)


def shift_package(lane: str) -> tuple[None, str]:
    """Return a shift as the broker hands it to the pusher: a task with no row to acknowledge, and no timeout."""
    task = {"id": uuid.uuid4().hex, "name": lane, "func": shift, "args": (lane,), "kwargs": {}, "timeout": -1}
    return None, SignedPackage.dumps(task | {"started": timezone.now(), LANE: lane})


def _is_not_about_a_shift(record: logging.LogRecord) -> bool:
    return f"'{__name__}.shift'" not in str(record.msg)


class Timer:
    """A worker's timeout: a deadline that only the worker writes, in place of a countdown under a lock."""

    def __init__(self) -> None:
        self._cell = RawArray("d", [IDLE_TIMER, 0])

    @property
    def value(self) -> float:
        seconds = self._cell[0]
        return 0 if seconds > 0 and time.monotonic() > self._cell[1] + seconds else float(seconds)

    @value.setter
    def value(self, seconds: float) -> None:
        self._cell[1], self._cell[0] = time.monotonic(), seconds

    def get_lock(self) -> AbstractContextManager[None]:
        return nullcontext()


class Inbox(Mailbox):
    """One worker's task queue. Asking it for a task is what makes the worker free."""

    def __init__(self, board: Board, slot: Slot) -> None:
        super().__init__()
        self.board, self.slot, self.timer = board, slot, Timer()

    def get(self) -> Any:
        if member.current().spent:
            self.timer.value = RECYCLED_TIMER
            return STOP
        if not self.slot.dead:
            self.slot.shift = 0
        self.slot.ready = True
        self.board.dispatcher_bell.ring()
        task = super().get()
        self.slot.ready, self.slot.begun = False, True
        return task


class Router:
    """The pusher's task queue. It holds nothing: the dispatcher takes a task only for a worker that is free."""

    def __init__(self, board: Board, unlock: Callable[[int], None]) -> None:
        self.inboxes = [Inbox(board, slot) for slot in board.slots]
        self._unlock = unlock

    def put(self, task: dict[str, Any]) -> None:
        if not (free := [inbox for inbox in self.inboxes if inbox.slot.free]):
            # The chosen worker has just died. Only the dispatcher's next pass frees its slot, so this must not wait.
            if task["ack_id"]:
                with suppress(Error):  # Then django-q2 delivers it again after `retry`.
                    self._unlock(task["ack_id"])
            return
        lane = task.get(LANE, SITE)
        inbox = min(free, key=lambda inbox: inbox.slot.lane != lane)  # The last one to serve a lane is warm.
        inbox.slot.assign(lane, claiming.new_token(), task["ack_id"] or 0)
        inbox.put(task)

    def qsize(self) -> int:
        return 0

    def empty(self) -> bool:
        return not any(inbox.slot.shift and inbox.slot.busy_since for inbox in self.inboxes)


class Results(Mailbox):
    """The monitor's queue. A shift has no result to save."""

    def put(self, message: Any) -> None:
        if message == STOP or LANE not in message:
            try:
                super().put(message)
            except Exception:
                log.exception("The result of the task %s cannot be sent to the monitor", message["name"])

    def qsize(self) -> int:
        return 0

    def empty(self) -> bool:
        return True


class Sentinel(stock.Sentinel):
    pool: list[Any]

    def __init__(self, cluster_id: uuid.UUID, board: Board) -> None:
        state = board.state
        stopping, started = (SimpleNamespace(is_set=test) for test in (lambda: state.stopping, lambda: state.started))
        super().__init__(stopping, started, cluster_id, start=False)
        self.board = board
        self.task_queue, self.result_queue = Router(board, self.broker.unlock), Results()
        self.event_out = SimpleNamespace(is_set=lambda: state.signed_off)
        self.supervisor = Supervisor(board)
        # The dispatcher does the waiting, and takes one task at a time.
        Conf.POLL, Conf.BULK = 0, 1
        logging.getLogger("django-q").addFilter(_is_not_about_a_shift)
        lanes.register(UpkeepLane())
        if Conf.SCHEDULER:  # It waits on the database, which the sentinel must never do.
            membership.regularly.append(lambda: scheduler(broker=self.broker))

    def spawn_process(self, target: Callable[..., None], *args: Any, slot: Slot | None = None) -> Any:
        def run() -> None:
            member.join(self.board, self.pid, slot)
            if target is stock.pusher:
                threading.Thread(target=self._report_for_ever, daemon=True).start()
            target(*args)

        process = stock.get_mp_context().Process(target=run, name=f"{target.__name__}-{uuid.uuid4().hex[:8]}")
        process.daemon = Conf.DAEMONIZE_WORKERS or slot is None
        process.start()
        return process

    def spawn_worker(self) -> None:
        taken = [process.inbox for process in self.pool]
        inbox = next(inbox for inbox in self.task_queue.inboxes if inbox not in taken)
        inbox.timer = Timer()
        process = self.spawn_process(worker, inbox, self.result_queue, inbox.timer, self.timeout, slot=inbox.slot)
        process.inbox, process.timer, inbox.slot.pid = inbox, inbox.timer, process.pid
        self.pool.append(process)

    def reincarnate(self, process: Any) -> None:
        if inbox := getattr(process, "inbox", None):
            slot = inbox.slot
            slot.ready = False
            process.kill()
            process.join()
            if slot.watching():
                processes.kill_offspring(processes.mark_of(self.board.cluster, slot.shift))
            inbox.clear()
            slot.dead = True
            self.board.dispatcher_bell.ring()
        super().reincarnate(process)

    def guard(self) -> None:
        state = self.board.state
        log.event("cluster.started", "Cluster %s is running, with %d workers", self.board.name, self.pool_size)
        self._guard_until(lambda: state.stopping or os.getppid() != self.parent_pid)
        self.stop()

    def stop(self) -> None:
        """Let running work end, with the dispatcher beating and relaying cancels until it has."""
        state, slots = self.board.state, self.board.slots
        state.stopping = True
        log.event("cluster.stopping", "Cluster %s stops when its running work has ended", self.board.name)
        self.board.dispatcher_bell.ring()
        self._guard_until(lambda: state.closed, STOP_PATIENCE)
        for slot in slots:
            self.board.dismiss(slot)
        self._guard_until(lambda: all(slot.dead or not slot.shift for slot in slots))
        self._guard_until(lambda: not any(slot.dead for slot in slots), STOP_PATIENCE)
        state.finished = True
        self.board.dispatcher_bell.ring()
        for process in self.pool:
            process.inbox.put(STOP)
        self._end([self.pusher, *self.pool], STOP_PATIENCE)
        self.result_queue.put(STOP)
        self._end([self.monitor], self.timeout or 30)
        log.event("cluster.stopped", "Cluster %s has stopped", self.board.name)

    def _guard_until(self, done: Callable[[], bool], patience: float = float("inf")) -> None:
        deadline = time.monotonic() + patience
        while not done() and time.monotonic() < deadline:
            children = [*self.pool, self.monitor, self.pusher]
            pipes.wait([child.sentinel for child in children], TICK / 5 if self.board.state.stopping else TICK)
            for child in children:
                if not child.is_alive() or (child in self.pool and child.timer.value == 0):
                    self.reincarnate(child)
            self.supervisor.tick(self.pusher.pid)

    def _report_for_ever(self) -> None:
        """Keep django-q2's monitors informed, from a child: the site's cache may hang, and the sentinel must not."""
        while not self.board.state.stopping:
            stat = Stat(self)
            stat.workers, stat.pusher = [slot.pid for slot in self.board.slots], os.getpid()
            stat.save()
            time.sleep(2)  # It expires after three.

    @staticmethod
    def _end(children: list[Any], patience: float) -> None:
        deadline = time.monotonic() + patience
        for child in children:
            child.join(max(deadline - time.monotonic(), 0))
            child.kill()
            child.join()


def run_sentinel(cluster_id: uuid.UUID, board: Board) -> None:
    """Run in the sentinel's own process, which starts with the stop signals blocked."""
    sentinel = Sentinel(cluster_id, board)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: setattr(board.state, "stopping", True))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        sentinel.start()
    except BaseException:
        log.exception("The sentinel failed")
        os._exit(1)  # At a normal exit it would wait for ever on children that ignore SIGTERM.
