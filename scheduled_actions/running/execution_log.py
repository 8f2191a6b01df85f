"""Keeps a running execution's log lines and progress, and saves them as it goes."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from django.db import Error, reset_queries

from scheduled_actions.engine import db, storable
from scheduled_actions.models import Execution

HALF = storable.TEXT_LENGTH  # Of a long log, this many characters are kept from the start, and as many from the end.
SAVE_EVERY = 0.1
IDLE = 5.0  # Seconds with nothing to save, after which the saving thread closes its connection.


class ExecutionLog:
    """`on_change` is called when something is written and nothing else is waiting to be saved."""

    def __init__(self, execution: int, attempt: int, on_change: Callable[["ExecutionLog"], None] | None) -> None:
        self.execution, self.attempt, self._on_change = execution, attempt, on_change
        self.used = self.unsaved = False
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._head_size = self._tail_size = self._dropped = 0
        self._progress: dict[str, float | None] = {}
        self._lock = threading.RLock()

    def carry_over(self) -> None:
        """Begin with the lines of earlier tries."""
        earlier = Execution.objects.filter(pk=self.execution).values_list("log", flat=True).first()
        for line in (earlier or "").splitlines():
            self._keep(line)

    def write(self, level: int, text: str) -> None:
        stamp = time.strftime("%H:%M:%SZ", time.gmtime())
        self._keep(storable.as_text(f"{stamp} {logging.getLevelName(level)} {text}", length=HALF // 4))
        self._changed()

    def progress(self, done: float, total: float | None) -> None:
        self._progress = {"progress_done": done, "progress_total": total}
        self._changed()

    def values(self) -> dict[str, Any]:
        with self._lock:
            gap = [f"[{self._dropped:,} lines left out]"] if self._dropped else []
            lines = [*self._head, *gap, *self._tail]
        return ({"log": "\n".join(lines)} if lines else {}) | self._progress

    def save(self) -> None:
        self.unsaved = False
        running = Execution.objects.filter(pk=self.execution, attempt=self.attempt, status=Execution.Status.RUNNING)
        running.update(**self.values())

    def _keep(self, line: str) -> None:
        with self._lock:
            if self._head_size < HALF:
                self._head.append(line)
                self._head_size += len(line) + 1
                return
            self._tail.append(line)
            self._tail_size += len(line) + 1
            while self._tail_size > HALF:
                self._tail_size -= len(self._tail.popleft()) + 1
                self._dropped += 1

    def _changed(self) -> None:
        self.used = True
        if not self.unsaved and self._on_change:
            self.unsaved = True
            self._on_change(self)


def save_soon(log: ExecutionLog) -> None:
    """Save it on a thread with its own connection, so that it shows even while the action is in a transaction."""
    _saver_queue().put(log)


@cache
def _saver_queue() -> SimpleQueue[ExecutionLog]:
    """Start the thread that saves logs, and return its queue."""
    changed: SimpleQueue[ExecutionLog] = SimpleQueue()

    def run() -> None:
        while True:
            try:
                logs = [changed.get(timeout=IDLE)]
            except Empty:
                db.discard_connection()
                logs = [changed.get()]
            time.sleep(SAVE_EVERY)
            logs += [changed.get() for _ in range(changed.qsize())]
            try:
                for log in logs:
                    if log.unsaved:
                        log.save()
            except Error:  # The execution's end saves it all anyway.
                db.discard_connection()
            reset_queries()

    threading.Thread(target=run, name="paceline-log-saver", daemon=True).start()
    return changed
