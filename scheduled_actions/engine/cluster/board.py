"""The memory that a cluster's processes share. It has no lock, so no death can wedge it.

Times on it are `time.monotonic()`, which is the same in every process of a machine.
"""

import ctypes
import mmap
import os
import select
import threading
import time
from contextlib import suppress
from typing import Any

from scheduled_actions.conf import MOST_HANDLER_THREADS
from scheduled_actions.engine.errors import Verdict

SITE = "site"  # In place of a lane's name: one of the site's own django-q2 tasks.


class Watch(ctypes.Structure):
    """The user code that one thread is running. `turn` counts its jobs, so a late verdict cannot hit the next."""

    _fields_ = [
        ("job", ctypes.c_int64),
        ("claim", ctypes.c_int64),
        ("turn", ctypes.c_int64),
        ("thread", ctypes.c_uint64),
        ("timeout", ctypes.c_double),
        ("deadline", ctypes.c_double),
        ("cancellable", ctypes.c_bool),
        ("condemned_turn", ctypes.c_int64),
        ("condemned_at", ctypes.c_double),
        ("reason", ctypes.c_int8),
    ]

    def begin(self, job: int, timeout: float | None) -> None:
        self.turn += 1
        self.thread, self.timeout = threading.get_ident(), timeout or 0
        self.wind_up()
        self.job = job

    def wind_up(self) -> None:
        self.deadline = self.timeout and time.monotonic() + self.timeout

    def condemn(self, turn: int, verdict: Verdict) -> None:
        self.reason, self.condemned_at = verdict, time.monotonic()
        self.condemned_turn = turn

    def verdict(self) -> Verdict:
        return Verdict(self.reason) if self.condemned_turn == self.turn else Verdict.NONE


class Slot(ctypes.Structure):
    """One worker. The dispatcher fills a free slot, the worker empties it, and the sentinel marks it dead."""

    _fields_ = [
        ("index", ctypes.c_int),
        ("pid", ctypes.c_int),
        ("ready", ctypes.c_bool),  # The worker waits for a task.
        ("shift", ctypes.c_int64),  # The token of its present task, or 0.
        ("lane_name", ctypes.c_char * 16),
        ("site_task", ctypes.c_int64),
        ("since", ctypes.c_double),
        ("begun", ctypes.c_bool),
        ("busy_since", ctypes.c_double),  # 0 while the shift could take on more.
        ("news", ctypes.c_bool),
        ("leave", ctypes.c_bool),
        ("dead", ctypes.c_bool),  # Until the dispatcher has rescued its jobs.
        ("session", ctypes.c_int64),
        ("threads", ctypes.c_int),  # The watches in use, after the main thread's.
        ("watches", Watch * (1 + MOST_HANDLER_THREADS)),
    ]

    threads: int

    @property
    def lane(self) -> str:
        return str(self.lane_name.decode())

    @property
    def free(self) -> bool:
        return bool(self.ready and not self.shift and not self.dead)

    def watching(self) -> list[Watch]:
        return [watch for watch in self.watches[: 1 + self.threads] if watch.job] if self.shift else []

    def assign(self, lane: str, token: int, site_task: int) -> None:
        for watch in self.watches[: 1 + self.threads]:
            watch.job = 0
        self.lane_name, self.site_task, self.threads = lane.encode(), site_task, 0
        self.begun = self.leave = False
        self.since = self.busy_since = time.monotonic()
        self.shift = token


class State(ctypes.Structure):
    _fields_ = [
        ("pulse", ctypes.c_double),  # When the dispatcher last began a pass.
        ("vouched_until", ctypes.c_double),  # Past this, other clusters may take our jobs, so workers claim none.
        ("epoch", ctypes.c_int64),  # Raised when all older database connections are known to be dead.
        ("started", ctypes.c_bool),
        ("members_changed", ctypes.c_bool),
        ("upkeep_at", ctypes.c_double),
        ("stopping", ctypes.c_bool),
        ("closed", ctypes.c_bool),  # The dispatcher has seen `stopping`, and hands out nothing more.
        ("finished", ctypes.c_bool),  # All work has ended, and the dispatcher may go.
        ("signed_off", ctypes.c_bool),
    ]


class Bell:
    """Wakes one process from any other. Rings made while it was busy are not lost."""

    def __init__(self) -> None:
        self._read, self._write = os.pipe()
        os.set_blocking(self._read, False)
        os.set_blocking(self._write, False)
        self._poll = select.poll()
        self._poll.register(self._read, select.POLLIN)

    def ring(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._write, b".")

    def wait(self, seconds: float) -> bool:
        if rung := bool(self._poll.poll(max(seconds, 0) * 1000)):
            with suppress(BlockingIOError):
                os.read(self._read, 65536)
        return rung


class Board:
    def __init__(self, cluster: int, name: str, workers: int) -> None:
        self.cluster, self.name = cluster, name
        self.state: State = _shared(State)
        self.slots: list[Slot] = list(_shared(Slot * workers))
        for index, slot in enumerate(self.slots):
            slot.index = index
        self.bells = [Bell() for _ in self.slots]
        self.dispatcher_bell = Bell()

    def session_tag(self, slot: Slot) -> int:
        """Return what marks the database sessions of a slot's worker, as `cluster` marks those of every process."""
        return self.cluster + 1 + slot.index

    def poke(self, slot: Slot) -> None:
        slot.news = True
        self.bells[slot.index].ring()

    def dismiss(self, slot: Slot) -> None:
        slot.leave = True
        self.poke(slot)

    def resting(self, lane: str) -> Slot | None:
        name = lane.encode()
        for slot in self.slots:
            if not slot.busy_since and slot.lane_name == name and slot.shift and not (slot.leave or slot.dead):
                return slot
        return None

    def rouse(self, lane: str) -> bool:
        """Wake a resting shift of this lane and return True, or else wake the dispatcher."""
        if slot := self.resting(lane):
            slot.busy_since = time.monotonic()
            self.poke(slot)
        else:
            self.dispatcher_bell.ring()
        return slot is not None


def _shared(kind: Any) -> Any:
    return kind.from_buffer(mmap.mmap(-1, ctypes.sizeof(kind)))
