"""Takes the database away from a thread that is past its deadline, so that the worker's other jobs get its locks."""

import sys
from typing import Any, NoReturn

from scheduled_actions.engine import db
from scheduled_actions.engine.cluster.connections import Watchdog
from scheduled_actions.engine.cluster.database_calls import call_at
from scheduled_actions.engine.cluster.shared_state import WorkerState
from scheduled_actions.engine.errors import Interrupted, StopReason


class AbandonedThreads:
    """The watchdog's thread calls `check`. Each stage waits for the next call, so that what is under way can end."""

    def __init__(self, watchdog: Watchdog, worker: WorkerState) -> None:
        self._watchdog, self._worker = watchdog, worker
        self._seen: set[int] = set()
        self._released: set[Any] = set()

    def check(self) -> None:
        # A thread seen only once may have ended in time, and be about to use its connection for another job.
        abandoned = {thread.ident for thread in self._worker.threads[1:] if thread.job and thread.is_abandoned()}
        for ident in abandoned & self._seen:
            if (connection := self._watchdog.connection_of(ident)) and connection not in self._released:
                self._release(ident, connection)
        self._seen = abandoned

    def _release(self, ident: int, connection: Any) -> None:
        if _refuse_query not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, _refuse_query)
        elif db.backend().has_server:
            self._watchdog.cut(connection, "whose handler is past its deadline")
            self._released.add(connection)
        elif (driver := connection.connection) is None:
            return
        elif call_at(sys._current_frames().get(ident)):
            driver.interrupt()
        else:
            driver.rollback()
            self._released.add(connection)


def _refuse_query(*_: Any) -> NoReturn:
    raise Interrupted(StopReason.TIMED_OUT)
