"""Keeps a running execution's log lines and progress, and saves them as it goes."""

import logging
import threading
import time
from collections import deque
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from django.db import Error, reset_queries

from scheduled_actions.engine import db
from scheduled_actions.engine.storable import TEXT_LENGTH, as_text
from scheduled_actions.models import Execution

HALF = TEXT_LENGTH  # Of a long log, this many characters are kept from the start, and as many from the end.
SAVE_EVERY = 0.1
IDLE = 5.0


class Journal:
    def __init__(self, execution: int, attempt: int, *, offline: bool) -> None:
        self.execution, self.attempt, self.offline = execution, attempt, offline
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
        self._keep(as_text(f"{stamp} {logging.getLevelName(level)} {text}", length=HALF // 4))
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
        if not self.unsaved and not self.offline:
            self.unsaved = True
            _scribe().put(self)


@cache
def _scribe() -> SimpleQueue[Journal]:
    """Start the thread that saves journals. Its own connection shows them even while the action is in a transaction."""
    changed: SimpleQueue[Journal] = SimpleQueue()

    def run() -> None:
        while True:
            try:
                journals = [changed.get(timeout=IDLE)]
            except Empty:
                db.discard_connection()
                journals = [changed.get()]
            time.sleep(SAVE_EVERY)
            journals += [changed.get() for _ in range(changed.qsize())]
            try:
                for journal in journals:
                    if journal.unsaved:
                        journal.save()
            except Error:  # The execution's end saves it all anyway.
                db.discard_connection()
            reset_queries()

    threading.Thread(target=run, name="paceline-journal", daemon=True).start()
    return changed
