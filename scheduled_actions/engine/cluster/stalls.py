"""Keeps the time that code spends waiting for the database from counting against its deadline.

A long call to the default database counts only while the database says that it is running that query. It does not
while the query waits for a lock, nor while the database or the network is stalled.
"""

import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from django.db import DEFAULT_DB_ALIAS

from scheduled_actions.engine import db
from scheduled_actions.engine.cluster.connections import Watchdog, longest_silence
from scheduled_actions.engine.cluster.database_calls import DatabaseCall, call_at
from scheduled_actions.engine.cluster.shared_state import WorkerState
from scheduled_actions.engine.db.portable import CONNECTING_THREAD, Activity

ASK_EVERY = 0.4
ANSWER_HOLDS_FOR = 2.0


@dataclass
class _LongCall:
    call: DatabaseCall
    accounted_until: float
    looks: int = 0
    activity: Activity | None = None
    activity_since: float = 0
    answered_at: float = 0
    was_cut: bool = False

    def note(self, activity: Activity) -> None:
        now = time.monotonic()
        if activity is not self.activity or now - self.answered_at > ANSWER_HOLDS_FOR:
            self.activity_since = now
        self.activity, self.answered_at = activity, now

    def is_waiting(self, now: float) -> bool:
        is_running = self.activity is Activity.RUNNING and now - self.answered_at < ANSWER_HOLDS_FOR
        return not (is_running or self.was_cut)

    def is_silent(self) -> bool:
        """Say whether the server, which we can reach, has for long had no query from this connection."""
        return self.activity is Activity.IDLE and self.answered_at - self.activity_since > longest_silence()


class StallMonitor:
    """The watchdog's thread calls `check`. Asking the database may block, so a thread of its own does that."""

    def __init__(self, watchdog: Watchdog, worker: WorkerState | None) -> None:
        self._watchdog, self._worker = watchdog, worker
        self._calls: dict[int, _LongCall] = {}  # By thread.
        self._wanted = threading.Event()
        threading.Thread(target=self._ask_for_ever, name="paceline-stalls", daemon=True).start()

    def check(self) -> None:
        now, calls = time.monotonic(), {}
        # One of these may have been left behind, while its connection was opened anew and is in use.
        connecting = {thread.ident for thread in threading.enumerate() if thread.name == CONNECTING_THREAD}
        for ident, frame in sys._current_frames().items():
            call = None if ident in connecting else call_at(frame)
            if call and call.connection.alias == DEFAULT_DB_ALIAS and not self._watchdog.is_timing(call.connection):
                known = self._calls.get(ident)
                calls[ident] = known if known and known.call == call else _LongCall(call, now)
        self._calls = calls
        for ident, long_call in calls.items():
            long_call.looks += 1
            if long_call.looks > 2:  # Since the second look, the database has had time to say what the call is doing.
                self._account(ident, long_call, now)
        if self._long_calls() or self._watchdog.abandoned:
            self._wanted.set()

    def _account(self, ident: int, long_call: _LongCall, now: float) -> None:
        if self._worker and long_call.is_waiting(now) and (thread := self._worker.running_thread(ident)):
            thread.extend_deadline(now - long_call.accounted_until)
        long_call.accounted_until = now
        if long_call.is_silent() and not long_call.was_cut:
            long_call.was_cut = self._watchdog.cut(long_call.call.connection)

    def _long_calls(self) -> list[_LongCall]:
        return [each for each in self._calls.values() if each.looks > 1]

    def _ask_for_ever(self) -> None:
        while self._wanted.wait():
            with suppress(Exception):  # A database that gives no answer is stalled.
                while (calls := self._long_calls()) or self._watchdog.abandoned:
                    self._watchdog.timed(partial(self._ask, calls))
                    time.sleep(ASK_EVERY)
            self._wanted.clear()
            db.discard_connection()

    def _ask(self, calls: list[_LongCall]) -> None:
        self._watchdog.end_abandoned_sessions()
        for each in calls:
            each.note(db.backend().activity_of(each.call.connection))
